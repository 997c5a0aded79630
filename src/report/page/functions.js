// functions.js - the view of all functions, searched and sorted.
/* global html, menu, searchBox, figure, meter, notice, grouped, counted, brief, percent, shareOf,
   sum, largest, matcher, report, loadFunctions, costUnit, remember, functionAddress, functionLink,
   SortedTable, numberColumn, coverageColumn, moduleColumn */
/* exported functionsView */

const STATES = new Map([
  ["ran", {text: "Seen to run", parts: ["ran"], holds: () => true}],
  ["idle", {text: "Not seen to run", parts: ["rest"], holds: entry => !entry.reason}],
  ["left", {text: "Left in place", parts: ["ran", "rest"], holds: entry => entry.reason}],
  ["all", {text: "All functions", parts: ["ran", "rest"], holds: () => true}],
]);

function shareColumn(title, valueOf, total, most, hint) {
  return {
    title, hint, width: "110px", value: valueOf,
    cell: entry => entry.reason && !entry.ran ? "–"
      : meter(shareOf(valueOf(entry), most), percent(shareOf(valueOf(entry), total), 2)),
  };
}

function countColumns(mode, most) {
  const measured = valueOf => entry => entry.reason && !entry.ran ? null : valueOf(entry);
  const cost = entry => entry.cost, total = report.totals.get(mode);
  const blocks = coverageColumn("Blocks run", entry => entry.blocksRun, entry => entry.blocks);
  if (mode === "cover")
    return [numberColumn("Instructions", "110px", measured(cost), "How many of them ran"), blocks];
  if (mode === "sample")
    return [shareColumn("Self", cost, total, most, "Samples in the function itself"),
      numberColumn("Samples", "90px", measured(cost)),
      shareColumn("Inclusive", entry => entry.inclusive, report.samples, report.samples,
        "Samples in the function and in all that it called")];
  return [shareColumn("Share", cost, total, most, "Of all instructions that ran"),
    numberColumn("Instructions", "130px", measured(cost)),
    numberColumn("Calls", "110px", measured(entry => entry.calls)), blocks];
}

const nameColumn = {
  title: "Function", width: "minmax(260px, 1fr)", isText: true, value: entry => entry.name,
  cell: entry => [functionLink(entry.module, entry.address, entry.name),
    entry.reason && html("span.tag", {title: `The function ${entry.explanation}`}, entry.reason)],
};

function headline(mode, modules, ran) {
  const total = sum(modules, module => module.cost);
  const costs = Float64Array.from(ran, entry => entry.cost).sort();
  let few = 0;
  for (let held = 0; held < 0.9 * total && few < costs.length; few++)
    held += costs[costs.length - 1 - few];
  return html("div.figures", {},
    figure(brief(total), `${costUnit(mode)}s`),
    figure(grouped(ran.length), "functions seen to run"),
    mode !== "cover" && figure(grouped(few), `of them hold 90% of the ${costUnit(mode)}s`),
    figure(mode, modules[0].meaning));
}

function scopeMenu(chosen) {
  const choices = [
    ...report.modes.map(mode =>
      [mode, report.modes.length > 1 ? `All modules (${mode})` : "All modules"]),
    ...report.modules.map(module => [module.id, module.name])];
  return menu("Module", choices, chosen, module => {
    remember({module, row: null});
    dispatchEvent(new Event("hashchange"));
  });
}

async function functionsView(settings) {
  const chosen = settings.get("module"), only = report.module(chosen);
  const mode = only ? only.mode : report.modes.includes(chosen) ? chosen : report.modes[0];
  const modules = only ? [only] : report.modules.filter(module => module.mode === mode);
  const load = async parts => (await Promise.all(
    parts.flatMap(part => modules.map(module => loadFunctions(module, part))))).flat();
  const ran = await load(["ran"]), tally = html("span.tally", {role: "status"});
  const table = new SortedTable({
    label: "Functions", settings, addressOf: entry => functionAddress(entry.module, entry.address),
    columns: [...countColumns(mode, largest(ran, entry => entry.cost)),
      numberColumn("Bytes", "80px", entry => entry.size), nameColumn, moduleColumn],
  });
  const filter = {q: settings.get("q"),
    state: STATES.has(settings.get("state")) ? settings.get("state") : "ran"};

  async function search() {
    const state = STATES.get(filter.state), all = await load(state.parts);
    if (state !== STATES.get(filter.state))
      return;
    const matches = matcher(filter.q);
    const found = all.filter(entry => state.holds(entry) &&
      (matches(entry.name) || entry.address === filter.q));
    const share = shareOf(sum(found, entry => entry.cost), report.totals.get(mode));
    tally.textContent = `${counted(found.length, "function")}, ${percent(share)} of the total`;
    table.setItems(found);
  }
  const change = name => value => {
    filter[name] = value;
    remember({[name]: value, row: null});
    search();
  };

  await search();
  return [headline(mode, modules, ran),
    modules.flatMap(module =>
      module.caveats.map(caveat => notice(`${module.name}: ${caveat.text}.`))),
    html("div.tools", {}, searchBox("Search functions", filter.q, change("q")),
      scopeMenu(only ? only.id : mode),
      menu("State", [...STATES].map(([key, {text}]) => [key, text]), filter.state, change("state")),
      tally),
    table.element];
}
