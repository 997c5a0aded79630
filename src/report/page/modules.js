// modules.js - the view of the modules, and what could not be had for each.
/* global html, meter, notice, grouped, counted, percent, shareOf, report, costUnit, linkTo */
/* exported modulesView, whyNoSource, plainTable, NO_BINARY */

const NO_BINARY = "The binary was not found; name it with --binary.";

function whyNoSource(module) {
  if (!module.hasBinary)
    return NO_BINARY;
  return module.hasDebug ? null
    : "There is no debug information; build with -g, or name its folder with --debug-dir.";
}

// For a few rows. The first column is text, and the others are numbers.
function plainTable(headings, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, headings.map(heading => html("th", {}, heading)))),
    html("tbody", {}, rows.map(row => html("tr", {}, row.map(cell => html("td", {}, cell))))));
}

function moduleRow(module) {
  const share = shareOf(module.cost, module.total);
  const listed = (count, state) =>
    html("a", {href: linkTo("functions", {module: module.id, state})}, grouped(count));
  const remarks = [whyNoSource(module), ...module.caveats.map(caveat => `Note: ${caveat.text}.`)];
  return [
    [html("a.name", {href: linkTo("functions", {module: module.id})}, module.path),
      remarks.map(remark => remark && html("div.dim", {}, remark))],
    html("span", {title: module.meaning}, module.mode), meter(share, percent(share, 2)),
    counted(module.cost, costUnit(module.mode)), grouped(module.runs),
    listed(module.functionsRun, "ran"), listed(module.functions - module.functionsRun, "idle"),
    listed(module.leftInPlace, "left")];
}

function modulesView() {
  return html("div.page", {},
    plainTable(["Module", "Mode", "Share", "Cost", "Runs", "Functions run", "Not run",
      "Left in place"], report.modules.map(moduleRow)),
    report.modes.map(mode =>
      notice(`Mode ${mode}: ${report.modules.find(module => module.mode === mode).meaning}.`)));
}
