// source.js - source text with counts: a pane for one function, and a view of a whole file.
/* global html, menu, notice, figure, grouped, percent, shareOf, sum, largest, baseName, groupBy,
   heatClass, report, loadChunk, loadFiles, loadFunctions, costUnit, remember, functionAddress,
   VirtualList, placesOf, whyNoSource, isSparse */
/* exported sourcePane, fileView, coloured */

const NO_TEXT = "The text of this file was not found, or did not fit; see --source-dir.";
const TOKENS = /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?: .*|\/|$))|("(?:\\.|[^"\\])*"?)|\b([a-z]+)\b/g;
const KEYWORDS = new Set(`break case catch class const continue default do else enum fn for func
  goto if impl let loop match mut namespace pub return static struct switch template throw try
  typedef union while`.split(/\s+/));

// Looks at one line alone, and knows only what the C family has in common.
function coloured(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = match[1] ? "comment" : match[2] ? "string" : KEYWORDS.has(match[3]) && "keyword";
    if (kind) {
      parts.push(text.slice(end, match.index), html(`span.${kind}`, {}, match[0]));
      end = match.index + match[0].length;
    }
  }
  return [parts, text.slice(end)];
}

// The rows of a file: all its lines, or without its text those that have counts or are in `also`.
async function loadLines(file, also = []) {
  const chunk = await loadChunk(`source-${file.module.id}-${file.id}`) || {text: [], counts: []};
  const rows = new Map(chunk.text.map(({text}, i) => [i + 1, {line: i + 1, text}]));
  for (const known of [...chunk.counts, ...also.map(line => ({line}))])
    rows.set(known.line, {text: "", ...rows.get(known.line), ...known});
  return [...rows.values()].sort((a, b) => a.line - b.line);
}

function runsCell({count}, mode) {
  if (count === undefined || mode === "sample")
    return html("span");
  return html("span.number", {class: count ? "hit" : !isSparse(mode) && "missed"},
    mode === "cover" ? count ? "yes" : "no" : grouped(count));
}

// `costOf` gives a row's cost, and `total()` and `most()` what that is measured against.
function lineList({mode, costOf, total, most, isMarked, ...handlers}) {
  return new VirtualList({
    label: "Source", kind: "code", ...handlers,
    widths: [mode === "cover" ? "0" : "9ch", {sample: "0", cover: "6ch"}[mode] || "15ch", "7ch",
      "minmax(max-content, 1fr)"],
    headings: [html("span.number", {title: `Of the ${costUnit(mode)}s`}, "Share"),
      html("span.number", {title: "In all functions"}, mode === "cover" ? "Ran" : "Runs"),
      html("span.number", {}, "Line"), html("span")],
    drawRow: row => html("div.row", {class: isMarked(row) && "marked"},
      html("span.number", {class: heatClass(costOf(row), most())},
        costOf(row) ? percent(shareOf(costOf(row), total())) : ""),
      runsCell(row, mode), html("span.number.dim", {}, String(row.line)),
      html("span.source", {}, coloured(row.text))),
  });
}

// By file, then line: the instructions of that line, with those of the calls inlined there.
function instructionsByLine(instructions) {
  const places = instructions.flatMap(instruction =>
    placesOf(instruction).map(place => ({...place, instruction})));
  return new Map([...groupBy(places, place => place.file)].map(([file, inFile]) =>
    [file, new Map([...groupBy(inFile, place => place.line)].map(([line, onLine]) => {
      const members = [...new Set(onLine.map(place => place.instruction))];
      return [line, {members, cost: sum(members, member => member.cost)}];
    }))]));
}

class FunctionSource {
  constructor(subject, byLine) {
    Object.assign(this, subject, {byLine, file: null, lines: new Map(), rows: []});
    const at = row => this.lines.get(row.line) || {members: [], cost: 0};
    this.list = lineList({
      mode: this.module.mode, costOf: row => at(row).cost, total: () => this.total,
      most: () => this.most,
      isMarked: row => at(row).members.some(member => this.selection.instructions.has(member)),
      onChoose: row => this.selection.set(at(row).members, "source"),
    });
    const shares = [...byLine].map(([file, lines]) => [file, shareOf(sum(
      [...new Set([...lines.values()].flatMap(line => line.members))], each => each.cost),
    this.total)]).sort((a, b) => b[1] - a[1]);
    this.menu = menu("File", shares.map(([file, share]) =>
      [file, `${baseName(this.files[file].path)}  (${percent(share)})`]), null,
    file => this.open(Number(file)));
    this.path = html("span.dim.path");
    this.remark = notice(NO_TEXT);
  }

  async open(file, line) {
    const lines = this.byLine.get(file);
    if (file !== this.file) {
      const rows = await loadLines(this.files[file], [...lines.keys()]);
      Object.assign(this, {file, lines, rows, most: largest([...lines.values()], at => at.cost)});
      this.menu.value = file;
      this.path.textContent = this.path.title = this.files[file].path;
      this.remark.hidden = this.files[file].hasText;
      this.list.setItems(rows);
    }
    const wanted = line || [...lines].reduce((a, b) => b[1].cost > a[1].cost ? b : a)[0];
    this.list.moveCursor(this.rows.findIndex(row => row.line === wanted));
  }

  // Stays in the file that is open if it can, at the innermost call there.
  async showSelection(moves) {
    const places = this.selection.focus ? placesOf(this.selection.focus) : [];
    const home = this.file === null ? this.entry.file : this.file;
    const place = places.find(({file}) => file === home) || places[places.length - 1];
    if (moves && place)
      await this.open(place.file, place.line);
    else if (this.file === null)
      await this.open(Number(this.menu.value));
    this.list.draw();
  }
}

async function sourcePane(subject) {
  const byLine = instructionsByLine(subject.code.instructions);
  if (!byLine.size)
    return notice(whyNoSource(subject.module) || "The debug information has no lines for it.");
  const source = new FunctionSource(subject, byLine);
  await source.showSelection(true);
  subject.selection.listen("source", moves => source.showSelection(moves));
  return [html("div.tools", {}, source.menu, source.path), source.remark, source.list.element];
}

function fileHeading(file, functions) {
  const {module} = file;
  return html("div.summary", {},
    html("div.identity", {}, html("h1", {}, baseName(file.path)),
      html("div.dim", {}, `${module.name} · ${file.path}`)),
    functions.length > 0 && menu("Function", [["", "Open a function…"],
      ...functions.map(entry => [entry.address, entry.name])], "",
    address => location.assign(functionAddress(module, address))),
    html("div.figures", {},
      module.mode !== "cover" && figure(percent(shareOf(file.cost, module.total), 2),
        `of all ${costUnit(module.mode)}s`),
      figure(`${grouped(file.linesRun)} / ${grouped(file.lines)}`, "lines run")));
}

async function fileView(settings) {
  const module = report.module(settings.get("module"));
  const file = module && (await loadFiles(module))[Number(settings.get("file"))];
  if (!file)
    return notice("This report has no such file.");
  const rows = await loadLines(file), costOf = row => row.cost || 0, most = largest(rows, costOf);
  const functions = (await loadFunctions(module, "ran")).filter(entry => entry.file === file.id);
  const list = lineList({mode: module.mode, costOf, total: () => file.cost, most: () => most,
    isMarked: () => false, onChoose: ({line}) => remember({line})});
  list.setItems(rows);
  list.moveCursor(rows.findIndex(row => settings.has("line")
    ? row.line === Number(settings.get("line")) : most && costOf(row) === most));
  return [fileHeading(file, functions.sort((a, b) => b.cost - a.cost)),
    !file.hasText && notice(NO_TEXT), list.element];
}
