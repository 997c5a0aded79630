// counted.js - the views of what `hone cc` counted: its files and functions, and one file's text.
/* global html, notice, figure, menu, checkbox, searchBox, grouped, counted, percent, shareOf,
   baseName, groupBy, matcher, loadChunk, linkTo, remember, VirtualList, SortedTable, numberColumn,
   coverageColumn, coloured */
/* exported countedView, countedFileView */

// By the numbers in html_source.c.
const MARKS = [null, ["span.partly-missed", "Some of this macro never ran"],
  ["mark.never-ran", "This never ran"]];
const TEXT_TAGS = {changed: "source changed", missing: "no text"};

const countedAddress = (file, line = null) => linkTo("source-file", {file, line});
const noteOf = ({text}) => notice(`Note: ${text}.`);

function coverageFigures(totals) {
  return html("div.figures", {}, ["lines", "regions", "branches", "functions"].map(kind => {
    const part = totals[`${kind}Run`], whole = totals[kind];
    return whole > 0 &&
      figure(percent(shareOf(part, whole)), `${grouped(part)} of ${grouped(whole)} ${kind}`);
  }));
}

const ifMeasured = valueOf => item => item.reason ? null : valueOf(item);

function countedColumns() {
  return [
    numberColumn("Region runs", "130px", ifMeasured(item => item.cost)),
    numberColumn("Missed", "90px", ifMeasured(item => item.regions - item.regionsRun),
      "Regions that never ran"),
    coverageColumn("Lines", item => item.linesRun, item => item.lines),
    coverageColumn("Regions", item => item.regionsRun, item => item.regions),
    coverageColumn("Branches", item => item.branchesRun, item => item.branches)];
}

function countedNameColumn(title, nameOf, addressOf, remarkOf) {
  return {title, width: "minmax(260px, 1fr)", isText: true, value: nameOf,
    cell: item => [html("a.name", {href: addressOf(item), tabindex: -1}, nameOf(item)),
      remarkOf(item),
      item.reason && html("span.tag", {title: item.reason}, `not measured: ${item.reason}`)]};
}

function countedFileList({files}) {
  const nameOf = file => file.path, addressOf = file => countedAddress(file.id);
  const tagOf = file => file.text in TEXT_TAGS && html("span.tag", {}, TEXT_TAGS[file.text]);
  return {noun: "file", items: files, nameOf, addressOf, columns: [...countedColumns(),
    coverageColumn("Functions", file => file.functionsRun, file => file.functions),
    countedNameColumn("File", nameOf, addressOf, tagOf)]};
}

function countedFunctionList({files, functions}) {
  const nameOf = entry => entry.name, addressOf = entry => countedAddress(entry.file, entry.line);
  const placeOf = entry =>
    html("span.dim", {}, `  ${baseName(files[entry.file].path)}:${entry.line}`);
  return {noun: "function", items: functions, nameOf, addressOf, columns: [...countedColumns(),
    numberColumn("Calls", "110px", ifMeasured(entry => entry.calls)),
    countedNameColumn("Function", nameOf, addressOf, placeOf)]};
}

async function countedView(settings) {
  const lists = await loadChunk("counted");
  if (!lists)
    return notice("The profile has no source counts; they come from hone cc.");
  const {noun, items, nameOf, addressOf, columns} =
    (settings.get("list") === "function" ? countedFunctionList : countedFileList)(lists);
  const table = new SortedTable({label: `Source ${noun}s`, settings, addressOf, columns});
  const tally = html("span.tally", {role: "status"}), [totals] = lists.totals;
  function search(query) {
    const matches = matcher(query), found = items.filter(item => matches(nameOf(item)));
    tally.textContent = counted(found.length, noun);
    table.setItems(found);
  }
  search(settings.get("q"));
  return [coverageFigures(totals), lists.notes.map(noteOf),
    totals.unmeasured &&
      notice(`Not measured, and so in none of the totals: ${totals.unmeasured}.`),
    html("div.tools", {}, searchBox(`Search ${noun}s`, settings.get("q"), q => {
      remember({q, row: null});
      search(q);
    }), menu("List", [["file", "Files"], ["function", "Functions"]], noun,
      list => location.assign(linkTo("source", {list}))), tally),
    table.element];
}

// All the file's lines, or without its text those of which something is known. A line's remarks
// follow it.
function countedRows({text, counts, remarks}, showsAll) {
  const lines = new Map(text.map(({pieces}, i) => [i + 1, {line: i + 1, pieces}]));
  for (const known of [...counts, ...remarks.map(({line}) => ({line}))])
    lines.set(known.line, {pieces: [], ...lines.get(known.line), ...known});
  const byLine = groupBy(remarks.filter(each => showsAll || each.isMiss), each => each.line);
  return [...lines.values()].sort((a, b) => a.line - b.line)
    .flatMap(row => [row, ...byLine.get(row.line) || []]);
}

// `pieces` has a mark and a text for each.
function markedText(pieces) {
  const parts = [];
  for (let i = 0; i < pieces.length; i += 2) {
    const mark = MARKS[pieces[i]], text = coloured(pieces[i + 1]);
    parts.push(mark ? html(mark[0], {title: mark[1]}, text) : text);
  }
  return parts;
}

function countedRow({line, count, pieces, remark, isMiss}) {
  if (remark)
    return html("div.row.remark", {class: Boolean(isMiss) && "miss"}, html("span"), html("span"),
      html("span.source", {}, remark));
  return html("div.row", {},
    count === undefined ? html("span")
      : html("span.number", {class: count ? "hit" : "missed"}, grouped(count)),
    html("span.number.dim", {}, String(line)), html("span.source", {}, markedText(pieces)));
}

async function countedFileView(settings) {
  const lists = await loadChunk("counted");
  const file = lists && lists.files[Number(settings.get("file"))];
  const chunk = file && await loadChunk(`counted-${file.id}`);
  if (!chunk)
    return notice("This report has no such file.");
  let line = Number(settings.get("line"));
  const list = new VirtualList({
    label: "Source", kind: "code", widths: ["17ch", "7ch", "minmax(max-content, 1fr)"],
    headings: [html("span.number", {}, "Runs"), html("span.number", {}, "Line"), html("span")],
    drawRow: countedRow, onChoose: row => remember({line: line = row.line}),
  });
  const goToLine = () => list.moveCursor(list.items.findIndex(row => row.line === line));
  function show(showsAll) {
    list.setItems(countedRows(chunk, showsAll));
    goToLine();
  }
  show(!settings.has("brief"));
  const functions = lists.functions.filter(entry => entry.file === file.id);
  return [
    html("div.summary", {},
      html("div.identity", {}, html("h1", {}, baseName(file.path)), html("div.dim", {}, file.path)),
      coverageFigures(file)),
    chunk.notes.map(noteOf),
    html("div.tools", {},
      functions.length > 0 && menu("Function", [["", "Go to a function…"],
        ...functions.map(entry => [entry.line, entry.name])], "", chosen => {
        remember({line: line = Number(chosen)});
        goToLine();
      }),
      checkbox("Counts of all branches and regions", !settings.has("brief"), showsAll => {
        remember({brief: showsAll ? null : 1});
        show(showsAll);
      })),
    list.element];
}
