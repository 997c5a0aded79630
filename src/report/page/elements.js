// elements.js - making elements. Strings only ever become text nodes and attribute values, and the
// page's security policy makes the browser refuse to parse one as markup.
/* exported html, svg, notice, menu, checkbox, searchBox, button, figure, meter, whenSized */

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === false)
      continue;
    if (name.startsWith("on"))
      element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach(([key, text]) => element.style.setProperty(key, text));
    else
      element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity))
    if (child !== null && child !== false && child !== undefined)
      element.append(child);
  return element;
}

// `tag` may carry classes, as in "div.row.dim".
function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = fill(document.createElement(name), attributes, children);
  element.classList.add(...classes);
  return element;
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function notice(...children) {
  return html("p.notice", {}, children);
}

function button(text, title, onclick) {
  return html("button", {type: "button", title, onclick}, text);
}

// `choices` are pairs of a value and its text.
function menu(label, choices, chosen, onChange) {
  return html("select", {"aria-label": label, onchange: event => onChange(event.target.value)},
    choices.map(([value, text]) =>
      html("option", {value, selected: String(value) === String(chosen)}, text)));
}

function checkbox(label, checked, onChange) {
  const onchange = event => onChange(event.target.checked);
  return html("label", {}, html("input", {type: "checkbox", checked, onchange}), label);
}

function searchBox(label, value, onInput) {
  return html("input", {
    type: "search", placeholder: `${label}  ( / )`, "aria-label": label, spellcheck: "false",
    value: value || "", oninput: event => onInput(event.target.value),
  });
}

// A large number with its caption.
function figure(value, caption) {
  return html("div.figure", {}, html("strong", {}, value), html("span", {}, caption));
}

// Text over a bar that fills `share` of the cell.
function meter(share, text, kind = "cost") {
  return html(`span.meter.${kind}`, {style: {"--share": `${100 * share}%`}}, text);
}

// Calls `action` once, when the element is first laid out.
function whenSized(element, action) {
  const observer = new ResizeObserver(() => {
    observer.disconnect();
    action();
  });
  observer.observe(element);
}
