// The one-line diagram.
import { byId, svg, update, wire } from "./dom.js";

const SHAPES = {
  cpfl: "M-14 0a14 14 0 1 0 28 0a14 14 0 1 0-28 0",
  flc: "M-18 0L0-17L18 0L0 17Z",
  down: "M-15-12H15V12H-15Z",
};
const SPARK = "M0-16L4-6L14-9L7 0L14 9L4 6L0 16L-4 6L-14 9L-7 0L-14-9L-4-6Z";
const MARGIN = 24;

export function drawGrid(layout, controls) {
  const everyMachine = [...layout.machines, ...layout.without_agent];
  const zoom = Math.max(1, Math.sqrt((layout.buses.length + everyMachine.length) / 70));
  const [width, height] = [520 * zoom, 290 * zoom];
  const root = byId("grid");
  update(root, { viewBox: `0 0 ${width} ${height}` });
  const place = ({ at }) => [MARGIN + at[0] * (width - 2 * MARGIN - 6), MARGIN + at[1] * (height - 2 * MARGIN)];
  const placed = (each) => svg(root, "g", { transform: `translate(${place(each)})` });

  const lines = layout.lines.map((line) => {
    const [[x1, y1], [x2, y2]] = line.ends.map((end) => place(layout.buses[end]));
    const bow = 0.25 * (Number(line.name.split(":")[1] ?? 1) - 1); // parallel circuits part
    const d = `M${x1} ${y1}Q${(x1 + x2) / 2 + bow * (y2 - y1)} ${(y1 + y2) / 2 - bow * (x2 - x1)} ${x2} ${y2}`;
    const group = wire(root, d, `Fault line ${line.name}`, () => controls.fault(line));
    update(group, { "data-line": line.name });
    return group;
  });
  const leads = everyMachine.map((each) => {
    const group = svg(root, "g");
    svg(group, "path", { class: "wire", d: `M${place(each)}L${place(layout.buses[each.bus])}` });
    return group;
  });
  for (const each of layout.without_agent) {
    svg(svg(placed(each), "circle", { class: "body", r: 6 }), "title", {}, `${each.name}, without an agent`);
  }
  const buses = layout.buses.map((bus) => {
    const group = placed(bus);
    svg(group, "path", { class: "bus", d: "M-7-2H7V2H-7Z" + (bus.loaded ? "M-3 4H3L0 9Z" : ""), "pointer-events": "none" });
    svg(group, "path", { class: "spark", d: SPARK });
    svg(group, "text", { class: "note", y: -9 }, bus.number);
    return group;
  });
  const machines = layout.machines.map((machine, i) => {
    const group = placed(machine);
    update(group, { class: "clickable", "data-machine": machine.name });
    group.addEventListener("click", () => controls.choose(i));
    const parts = { group, title: svg(group, "title"), body: svg(group, "path", { class: "body" }) };
    parts.name = svg(group, "text");
    svg(group, "rect", { class: "tank", x: 20, y: -12, width: 6, height: 24 });
    parts.level = svg(group, "rect", { class: "level", x: 20, width: 6 });
    return parts;
  });

  return (state) => {
    layout.lines.forEach(({ name }, i) => update(lines[i], { "data-state": state.open_lines.includes(name) ? "open" : "" }));
    everyMachine.forEach(({ name }, i) => update(leads[i], { "data-state": state.tripped.includes(name) ? "open" : "" }));
    layout.buses.forEach(({ number }, i) => update(buses[i], { "data-state": state.faults.some((x) => x.bus === number) ? "fault" : "" }));
    machines.forEach(({ group, title, body, name, level }, i) => {
      const [mode, charge] = [state.modes[i], state.curve("charge", i).at(-1) || 0];
      update(group, { "data-state": mode });
      update(body, { d: SHAPES[mode] });
      update(name, {}, (mode === "down" ? "✕" : "") + layout.machines[i].name);
      update(level, { y: 12 - Math.round(24 * charge), height: Math.round(24 * charge) });
      update(title, {}, `${layout.machines[i].agent}: ${mode.toUpperCase()}, storage ${Math.round(100 * charge)}% full`);
    });
  };
}
