// route.js - the address after "#" holds a view's name and all its settings, so that links, reload
// and Back work.
/* global html, abbreviate */
/* exported currentRoute, linkTo, remember, functionAddress, functionLink, fileAddress */

function currentRoute() {
  const [, view, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash);
  return {view: view || "functions", settings: new URLSearchParams(query)};
}

function linkTo(view, settings = {}) {
  const query = new URLSearchParams(Object.entries(settings)
    .filter(([, value]) => value !== null && value !== "")).toString();
  return `#${view}${query && "?"}${query}`;
}

// Changes settings without a new step in the history. null removes one.
function remember(changes) {
  const {view, settings} = currentRoute();
  history.replaceState(null, "", linkTo(view, {...Object.fromEntries(settings), ...changes}));
}

const functionAddress = (module, address) => linkTo("function", {module: module.id, at: address});
const fileAddress = (module, file, line = null) => linkTo("file", {module: module.id, file, line});

function functionLink(module, address, name) {
  return html("a.name", {href: functionAddress(module, address), title: name, tabindex: -1},
    abbreviate(name, 100));
}
