// calls.js - who calls a function, and whom it calls.
/* global html, notice, meter, grouped, sum, groupBy, report, loadChunk, loadFunctions,
   findFunction, functionLink, plainTable */
/* exported callsPane */

const MOST_CALL_ROWS = 500;

// Finds the function at the other end of a call, or else makes do with a name.
async function partyFinder() {
  const known = new Map();
  for (const module of report.modules)
    for (const entry of await loadFunctions(module, "ran"))
      known.set(`${module.id} ${entry.address}`, entry);
  return async (id, address, name) => known.get(`${id} ${address}`) ||
    address && report.module(id) && await findFunction(report.module(id), address) ||
    {name: name || address};
}

async function callsOf({entry, module}) {
  const {calls} = await loadChunk(`calls-${module.id}`), find = await partyFinder();
  const callers = [], callees = [];
  for (const {callerModule, caller, calleeModule, callee, name, count} of calls) {
    if (calleeModule === module.id && callee === entry.address)
      callers.push({count, party: await find(callerModule, caller)});
    if (callerModule === module.id && caller === entry.address)
      callees.push({count, party: await find(calleeModule, callee, name)});
  }
  return [callers, callees];
}

function callTable(title, calls, mode) {
  const rows = [...groupBy(calls, ({party}) => party.address ? party : party.name).values()]
    .map(group => ({party: group[0].party, count: sum(group, call => call.count)}))
    .sort((a, b) => b.count - a.count);
  if (!rows.length)
    return notice(`${title}: none was seen${mode === "sample" ? "" : " in this module"}.`);
  return [plainTable([title, {sample: "Samples", cover: "Ran"}[mode] || "Calls"],
    rows.slice(0, MOST_CALL_ROWS).map(({party, count}) => {
      const name = party.address ? functionLink(party.module, party.address, party.name)
        : html("span.name", {}, party.name);
      name.removeAttribute("tabindex");
      return [name, mode === "cover" ? "yes" : meter(count / rows[0].count, grouped(count))];
    })),
  rows.length > MOST_CALL_ROWS && notice(`And ${grouped(rows.length - MOST_CALL_ROWS)} more.`)];
}

async function callsPane(subject) {
  const {mode} = subject.module;
  if (mode === "sample" && !report.hasStacks)
    return notice("The profile has no call stacks.");
  const [callers, callees] = await callsOf(subject);
  return html("div.page", {},
    callTable("Callers", callers, mode), callTable("Callees", callees, mode));
}
