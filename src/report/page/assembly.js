// assembly.js - a function's instructions with their counts, branch probabilities and lines.
/* global html, notice, button, grouped, percent, shareOf, sum, largest, baseName, abbreviate,
   heatClass, VirtualList, functionAddress, NO_BINARY */
/* exported assemblyPane, placesOf, placeText, instructionText */

// Where an instruction is in the source: its own line, then each call that was inlined around it.
function placesOf({file, line, scope}) {
  const places = [{file, line, name: scope && scope.name}];
  for (; scope && scope.caller; scope = scope.caller)
    places.push({file: scope.file, line: scope.line, name: scope.caller.name});
  return places.filter(place => place.file !== null && place.line);
}

const placeText = (place, files) => `${baseName(files[place.file].path)}:${place.line}`;

// The mnemonic and the operands, with a name in place of an address that has one.
function instructionText({text, target, name}) {
  const [, mnemonic, operands] = /^(\S*)\s*(.*)$/.exec(text || "?");
  const shown = name && abbreviate(name, 60);
  return [mnemonic, !name ? operands : operands === target ? shown : `${operands}  ; ${shown}`];
}

function targetsRemark({targets, count}, mode) {
  const all = Math.max(count, sum(targets, target => target.count));
  const texts = targets.map(target => abbreviate(target.name, 40) +
    (mode === "cover" ? "" : ` ${percent(target.count / all, 0)}`));
  return html("span.tag", {title: texts.join("\n")},
    `→ ${texts.slice(0, 2).join(", ")}${texts.length > 2 ? ", …" : ""}`);
}

// Where control went from the end of a block.
function branchRemark(instruction, mode) {
  const {block} = instruction;
  if (!block || instruction !== block.instructions[block.instructions.length - 1])
    return null;
  if (block.targets.length)
    return targetsRemark(block, mode);
  if (block.end !== "branch" || block.exits.length !== 2)
    return null;
  const [taken, passed] = block.exits.map(edge => edge.count);
  if (!taken && !passed)
    return null;
  if (mode === "sample")
    return html("span.tag", {title: "Inferred from the samples"},
      `≈${Math.round(100 * taken / (taken + passed))}% taken`);
  const text = !taken ? "never taken" : !passed ? "always taken"
    : mode === "cover" ? "both ways" : `${percent(taken / (taken + passed))} taken`;
  return html("span.tag", {title: mode === "cover" ? null
    : `Taken ${grouped(taken)} times, not taken ${grouped(passed)} times`}, text);
}

class Assembly {
  constructor(subject) {
    const {code, module} = subject;
    Object.assign(this, subject);
    this.most = largest(code.instructions, instruction => instruction.cost);
    this.byAddress = new Map(code.instructions.map(each => [each.address, each]));
    this.status = html("div.status", {role: "status"});
    const digits = largest(code.instructions, each => each.address.length);
    this.list = new VirtualList({
      label: "Assembly", kind: "code",
      widths: [`${Math.max(grouped(this.most).length, 7) + 2}ch`, `${digits + 1}ch`,
        "minmax(30ch, 1fr)", module.hasDebug ? "18ch" : "0"],
      headings: [html("span.number", {}, {sample: "Samples", cover: "Ran"}[module.mode] || "Runs"),
        html("span.number", {}, "At"), html("span", {}, "Instruction"), html("span", {}, "Line")],
      drawRow: instruction => this.row(instruction),
      onChoose: instruction => this.selection.set([instruction], "assembly"),
      onOpen: instruction => this.follow(instruction),
    });
    this.list.setItems(code.instructions);
    this.selection.listen("assembly", moves => this.showSelection(moves));
  }

  follow({target, callee}) {
    if (this.byAddress.has(target))
      this.selection.set([this.byAddress.get(target)]);
    else if (callee)
      location.assign(functionAddress(this.module, callee));
  }

  operation(instruction) {
    const [mnemonic, operands] = instructionText(instruction);
    const leads = instruction.callee || this.byAddress.has(instruction.target);
    const onclick = event => {
      event.preventDefault();
      event.stopPropagation();
      this.follow(instruction);
    };
    const href = functionAddress(this.module, instruction.callee || this.entry.address);
    return html("span.operation", {title: instruction.name || instruction.text},
      html("b", {}, mnemonic.padEnd(6)), " ",
      leads ? html("a", {href, tabindex: -1, onclick}, operands) : operands,
      branchRemark(instruction, this.module.mode));
  }

  row(instruction) {
    const {block, cost} = instruction, [place] = placesOf(instruction);
    const isCover = this.module.mode === "cover";
    const classes = [block && block.instructions[0] === instruction && "first",
      !cost && "idle", this.selection.instructions.has(instruction) && "marked"];
    return html("div.row", {class: classes.filter(name => name).join(" ")},
      html("span.number", {class: isCover ? cost ? "hit" : "missed" : heatClass(cost, this.most)},
        isCover ? cost ? "yes" : "no" : cost ? grouped(cost) : ""),
      html("span.number.dim", {}, instruction.address.slice(2)), this.operation(instruction),
      html("span.dim", {}, place && placeText(place, this.files)));
  }

  showSelection(moves) {
    const {focus, instructions} = this.selection;
    if (moves)
      this.list.moveCursor(this.code.instructions.indexOf(focus));
    this.list.draw();
    const share = shareOf(sum([...instructions], each => each.cost), this.total);
    const places = focus ? placesOf(focus).map(place =>
      `${abbreviate(place.name || "", 40)} ${placeText(place, this.files)}`) : [];
    this.status.textContent = this.status.title =
      [`Selected: ${percent(share)} of the function`, places.join(", inlined in ")]
        .filter(text => text).join(" · ");
  }

  // Steps through the blocks, from the costliest down. Samples go by the instruction.
  nextHottest() {
    const groups = this.module.mode === "sample" ? this.code.instructions.map(each => [each])
      : this.code.blocks.map(block => block.instructions);
    const ranked = groups.map(group => ({group, cost: sum(group, each => each.cost)}))
      .filter(({cost}) => cost).sort((a, b) => b.cost - a.cost);
    this.rank = this.rank + 1 < ranked.length ? this.rank + 1 : 0;
    if (ranked.length)
      this.selection.set(ranked[this.rank].group);
  }
}

function assemblyPane(subject) {
  const assembly = new Assembly(subject);
  return html("section.pane.assembly-pane", {},
    html("div.tabs", {}, html("h2", {}, "Assembly"), subject.module.mode !== "cover" &&
      button("Next hot spot", "Step through the code from the costliest down",
        () => assembly.nextHottest())),
    !subject.module.hasBinary && notice(NO_BINARY), assembly.list.element, assembly.status);
}
