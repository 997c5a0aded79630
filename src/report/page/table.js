// table.js - a list whose columns sort it. A column has a `title`, a `width`, the `value` of an
// item to sort by, and its `cell`. With `isText` it is set to the left and sorts upwards first.
/* global html, VirtualList, remember, grouped, meter, percent, shareOf */
/* exported SortedTable, numberColumn, coverageColumn, moduleColumn */

class SortedTable {
  // `addressOf` gives the link that Enter follows. The order and the cursor go into the route.
  constructor({label, columns, settings, addressOf}) {
    const sorted = columns.find(column => column.title === settings.get("sort"));
    this.columns = columns;
    this.column = sorted || columns[0];
    this.isAscending = sorted ? settings.has("up") : Boolean(columns[0].isText);
    this.headings = columns.map(column => html("span", {role: "columnheader", class: align(column)},
      html("button", {type: "button", title: column.hint || null,
        onclick: () => this.sortBy(column)}, column.title)));
    this.list = new VirtualList({
      label, kind: "table", widths: columns.map(column => column.width), headings: this.headings,
      drawRow: item => html("div.row", {},
        columns.map(column => html("span", {class: align(column)}, column.cell(item)))),
      onChoose: (_, row) => remember({row}),
      onOpen: item => location.assign(addressOf(item) || location.hash),
    });
    this.element = this.list.element;
    this.rowToRestore = settings.get("row");
  }

  setItems(items) {
    const sign = this.isAscending ? 1 : -1;
    this.items = items;
    this.list.setItems(items.map(item => ({item, key: this.column.value(item)}))
      .sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0).map(({item}) => item));
    this.columns.forEach((column, i) => this.headings[i].setAttribute("aria-sort",
      column !== this.column ? "none" : this.isAscending ? "ascending" : "descending"));
    if (this.rowToRestore && this.rowToRestore < items.length)
      this.list.moveCursor(Number(this.rowToRestore));
    this.rowToRestore = null;
  }

  sortBy(column) {
    this.isAscending = column === this.column ? !this.isAscending : Boolean(column.isText);
    this.column = column;
    remember({sort: column.title, up: this.isAscending ? 1 : null, row: null});
    this.setItems(this.items);
  }
}

const align = column => column.isText ? "text" : "number";

// A value of null was not measured.
function numberColumn(title, width, valueOf, hint) {
  return {
    title, width, hint,
    value: item => valueOf(item) === null ? -1 : valueOf(item),
    cell: item => valueOf(item) === null ? "–" : grouped(valueOf(item)),
  };
}

function coverageColumn(title, partOf, wholeOf, hint) {
  const share = item => shareOf(partOf(item), wholeOf(item));
  return {
    title, hint, width: "110px",
    value: item => wholeOf(item) ? share(item) : -1,
    cell: item => wholeOf(item) ? html("span",
      {title: `${grouped(partOf(item))} of ${grouped(wholeOf(item))}`},
      meter(share(item), percent(share(item), 0), "covered")) : "–",
  };
}

const moduleColumn = {
  title: "Module", width: "150px", isText: true, value: item => item.module.name,
  cell: item => html("span.dim", {title: item.module.path}, item.module.name),
};
