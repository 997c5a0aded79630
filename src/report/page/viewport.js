// viewport.js - a window onto a large drawing, moved by scrolling or dragging, and zoomed.
/* global html, svg */
/* exported Viewport */

const LEAST_SCALE = 0.01, MOST_SCALE = 2.5, DRAG_PIXELS = 4;

class Viewport {
  constructor(label) {
    this.scale = 1;
    this.picture = svg("svg");
    this.element = html("div.viewport", {
      tabindex: 0, "aria-label": label, onwheel: event => this.wheel(event),
      onpointerdown: () => this.dragged = 0, onpointermove: event => this.drag(event),
      onkeydown: event => this.press(event),
    }, this.picture);
  }

  show(size, children) {
    this.size = size;
    this.picture.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
    this.picture.replaceChildren(...children);
    this.setScale(this.scale);
  }

  get wasDragged() {
    return this.dragged > DRAG_PIXELS;
  }

  // Too small to read.
  get isFar() {
    return this.scale < 0.3;
  }

  get scaleToFit() {
    const {clientWidth, clientHeight} = this.element;
    return Math.min(1, clientWidth / this.size.width, clientHeight / this.size.height);
  }

  setScale(scale) {
    this.scale = Math.max(LEAST_SCALE, Math.min(MOST_SCALE, scale));
    this.picture.setAttribute("width", Math.floor(this.size.width * this.scale));
    this.picture.setAttribute("height", Math.floor(this.size.height * this.scale));
    this.picture.classList.toggle("far", this.isFar);
  }

  // Keeps what is under the pointer in its place, or else what is in the middle.
  zoom(factor, pointer) {
    const frame = this.element.getBoundingClientRect();
    const x = pointer ? pointer.clientX : frame.left + frame.width / 2;
    const y = pointer ? pointer.clientY : frame.top + frame.height / 2;
    const before = this.picture.getBoundingClientRect();
    this.setScale(this.scale * factor);
    const after = this.picture.getBoundingClientRect(), grown = after.width / before.width;
    this.element.scrollBy(after.left + (x - before.left) * grown - x,
      after.top + (y - before.top) * grown - y);
  }

  // Brings a point of the drawing to the middle, unless it is well in sight.
  reveal(x, y) {
    const {scrollLeft, scrollTop, clientWidth, clientHeight} = this.element;
    const left = x * this.scale - clientWidth / 2, top = y * this.scale - clientHeight / 2;
    if (Math.abs(left - scrollLeft) > 0.3 * clientWidth ||
        Math.abs(top - scrollTop) > 0.4 * clientHeight)
      this.element.scrollTo(left, top);
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey)
      return;
    event.preventDefault();
    this.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), event);
  }

  drag({buttons, pointerType, movementX, movementY}) {
    if (buttons !== 1 || pointerType !== "mouse")
      return;
    this.dragged += Math.abs(movementX) + Math.abs(movementY);
    this.element.scrollBy(-movementX, -movementY);
  }

  press({key, ctrlKey, metaKey}) {
    const factor = new Map([["+", 1.3], ["=", 1.3], ["-", 1 / 1.3],
      ["0", this.scaleToFit / this.scale]]).get(key);
    if (factor && !ctrlKey && !metaKey)
      this.zoom(factor);
  }
}
