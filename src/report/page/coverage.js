// coverage.js - the view of what ran and what did not, by module and by source file.
/* global html, meter, notice, searchBox, menu, grouped, counted, percent, shareOf, matcher, report,
   loadFiles, linkTo, remember, fileAddress, SortedTable, numberColumn, coverageColumn, plainTable,
   whyNoSource, isSparse */
/* exported coverageView */

function coverageCell(part, whole) {
  const share = shareOf(part, whole);
  return whole ? [meter(share, percent(share), "covered"),
    html("div.dim", {}, `${grouped(part)} of ${grouped(whole)}`)] : "–";
}

function coverageRow(module) {
  return [html("a.name", {href: linkTo("coverage", {module: module.id}), title: module.path},
    module.name),
  html("a", {href: linkTo("functions", {module: module.id, state: "idle"}),
    title: "List the functions that did not run"},
  coverageCell(module.functionsRun, module.functions)),
  coverageCell(module.bytesRun, module.bytes), coverageCell(module.blocksRun, module.blocks),
  coverageCell(module.branchesRun, module.branches), coverageCell(module.linesRun, module.lines)];
}

function fileTable(module, settings) {
  const addressOf = file => fileAddress(module, file.id);
  return new SortedTable({label: "Source files", settings, addressOf, columns: [
    numberColumn("Lines run", "100px", file => file.linesRun),
    numberColumn("Missed", "90px", file => file.lines - file.linesRun),
    coverageColumn("Covered", file => file.linesRun, file => file.lines),
    numberColumn(module.mode === "sample" ? "Samples" : "Instructions", "130px", file => file.cost),
    {title: "File", width: "minmax(260px, 1fr)", isText: true, value: file => file.path,
      cell: file => [html("a.name", {href: addressOf(file), tabindex: -1}, file.path),
        !file.hasText && html("span.tag", {}, "no text")]},
  ]});
}

async function coverageView(settings) {
  const module = report.module(settings.get("module")) ||
    report.modules.find(each => each.lines) || report.modules[0];
  const files = (await loadFiles(module)).filter(file => file.lines);
  const table = fileTable(module, settings), tally = html("span.tally", {role: "status"});
  function search(query) {
    const matches = matcher(query), found = files.filter(file => matches(file.path));
    tally.textContent = counted(found.length, "file");
    table.setItems(found);
  }
  search(settings.get("q"));
  return [
    html("div.page.short", {}, plainTable(["Module", "Functions", "Bytes of code", "Blocks *",
      "Branch directions *", "Lines"], report.modules.map(coverageRow))),
    html("p.footnote", {}, "* In the functions that ran. Functions that were not measured, and ",
      "lines with no machine code, are left out."),
    report.modes.some(isSparse) &&
      notice("Samples and bursts miss much: what was not seen may still have run. ",
        "Their lines are only those of the functions that were seen."),
    html("div.tools", {}, searchBox("Search files", settings.get("q"), q => {
      remember({q, row: null});
      search(q);
    }), menu("Module", report.modules.map(each => [each.id, each.name]), module.id,
      id => location.assign(linkTo("coverage", {module: id}))), tally),
    files.length ? table.element : notice(whyNoSource(module) || "No line has measured code.")];
}
