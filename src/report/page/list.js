// list.js - a scrolling list of any length, which has elements only for the rows in sight.
/* global html */
/* exported VirtualList */

const ROW_HEIGHT = 22; // as in the style sheets
const ROW_BATCH = 16;

class VirtualList {
  // `drawRow` makes an item's element. `onChoose` hears when the user moves the cursor to an item,
  // and `onOpen` when they press Enter there.
  constructor({label, kind, widths, headings, drawRow, onChoose = () => {}, onOpen = () => {}}) {
    Object.assign(this, {drawRow, onChoose, onOpen, items: [], cursor: -1, first: 0, end: 0});
    this.rows = html("div.rows", {role: "rowgroup", onclick: event => this.click(event)});
    this.element = html(`div.list.${kind}`, {
      role: "grid", tabindex: 0, "aria-label": label, style: {"--columns": widths.join(" ")},
      onscroll: () => this.follow(), onkeydown: event => this.press(event),
    }, html("div.row.heading", {role: "row"}, headings), this.rows);
    new ResizeObserver(() => requestAnimationFrame(() => this.resize())).observe(this.element);
  }

  setItems(items) {
    Object.assign(this, {items, cursor: -1, pending: undefined});
    this.element.setAttribute("aria-rowcount", items.length);
    this.rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.element.scrollTop = 0;
    this.draw();
  }

  resize() {
    if (this.pending !== undefined)
      this.reveal(this.pending);
    this.follow();
  }

  rowsInSight() {
    const {scrollTop, clientHeight} = this.element, batch = ROW_BATCH * ROW_HEIGHT;
    const first = Math.max(0, Math.floor(scrollTop / batch) - 1) * ROW_BATCH;
    const end = (Math.ceil((scrollTop + (clientHeight || innerHeight)) / batch) + 1) * ROW_BATCH;
    return [first, Math.min(end, this.items.length)];
  }

  follow() {
    const [first, end] = this.rowsInSight();
    if (first !== this.first || end !== this.end)
      this.draw();
  }

  draw() {
    [this.first, this.end] = this.rowsInSight();
    this.rows.style.paddingTop = `${this.first * ROW_HEIGHT}px`;
    this.rows.replaceChildren(...this.items.slice(this.first, this.end).map((item, offset) => {
      const row = this.drawRow(item);
      row.setAttribute("role", "row");
      row.setAttribute("aria-rowindex", this.first + offset + 1);
      row.setAttribute("aria-selected", this.first + offset === this.cursor);
      for (const cell of row.children)
        cell.setAttribute("role", "gridcell");
      return row;
    }));
  }

  // Scrolls to a row that is out of sight, and leaves room around it unless `isStep`.
  reveal(index, isStep = false) {
    const {scrollTop, clientHeight} = this.element, top = index * ROW_HEIGHT;
    const lowest = top + 2 * ROW_HEIGHT - clientHeight;
    this.pending = clientHeight ? undefined : index;
    const room = isStep ? 0 : clientHeight / 5;
    if (scrollTop > top - room || scrollTop < lowest + room)
      this.element.scrollTop = isStep ? Math.min(top, Math.max(lowest, scrollTop))
        : top - Math.floor(clientHeight / 3 / ROW_HEIGHT) * ROW_HEIGHT;
    this.follow();
  }

  moveCursor(index, isStep = false) {
    this.cursor = index;
    if (index >= 0)
      this.reveal(index, isStep);
    [...this.rows.children].forEach((row, offset) =>
      row.setAttribute("aria-selected", this.first + offset === index));
  }

  choose(index) {
    this.moveCursor(index, true);
    this.onChoose(this.items[index], index);
  }

  click(event) {
    const row = event.target.closest(".row");
    if (row && getSelection().isCollapsed)
      this.choose(row.getAttribute("aria-rowindex") - 1);
  }

  press(event) {
    if (event.target !== this.element || !this.items.length)
      return;
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2;
    const step = new Map([["ArrowDown", 1], ["ArrowUp", -1], ["PageDown", page], ["PageUp", -page],
      ["End", Infinity], ["Home", -Infinity]]).get(event.key);
    if (step)
      this.choose(Math.max(0, Math.min(this.items.length - 1, this.cursor + step)));
    else if (event.key === "Enter" && this.cursor >= 0)
      this.onOpen(this.items[this.cursor]);
    else
      return;
    event.preventDefault();
  }
}
