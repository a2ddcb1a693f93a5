// The services, and the links between them.
import { byId, svg, update, wire } from "./dom.js";

const ROW = 25;
const CAUSES = { kill: "killed", freeze: "frozen", restart: "starting", exit: "ended", silent: "silent" };
const MODES = { cpfl: "● CPFL", flc: "◆ FLC", down: "✕ no command" };

export function drawServices(layout, controls) {
  const agents = layout.machines.map((each) => each.agent);
  const [root, height] = [byId("services"), Math.max(agents.length, 10) * ROW + 30];
  update(root, { viewBox: `0 0 350 ${height}` });
  if (agents.length > 12) root.style.height = "auto";
  const boxes = {
    plant: [30, 145, 56, 40],
    central: [315, 75, 66, 40],
    "fl-server": [315, 205, 66, 40],
  };
  const top = 28 + (height - 30 - agents.length * ROW) / 2 + ROW / 2;
  agents.forEach((name, i) => (boxes[name] = [170, top + i * ROW, 128, ROW - 5]));

  const links = [];
  function join(left, right, name, d) {
    const [[x1, y1, w1], [x2, y2, w2]] = [boxes[left], boxes[right]];
    d ??= `M${x1 + w1 / 2} ${y1}L${x2 - w2 / 2} ${y2}`;
    links.push({ ends: [left, right], group: wire(root, d, name, () => (byId("link").value = name)) });
  }
  join("plant", "central", "plant>central", "M30 125V12H315V55");
  for (const name of agents) {
    join("plant", name, `${name}/plant`);
    join(name, "central", `${name}/central`);
    join(name, "fl-server", `${name}/fl-server`);
  }
  const meters = [
    ["breakers", "breakers", 170, 12],
    ["pmu", "PMU frames", 40, 222],
    ["command", "commands", 40, 252],
    ["pa_query", "Pa queries", 315, 108],
    ["learning", "models", 315, 238],
  ].map(([link, name, x, y]) => {
    const wide = link === "breakers";
    if (!wide) svg(root, "text", { class: "note", x, y }, name);
    return { link, prefix: wide ? `${name} ` : "", text: svg(root, "text", { class: "note", x, y: wide ? y : y + 13 }) };
  });
  const nodes = Object.entries(boxes).map(([name, [x, y, w, h]]) => {
    const group = svg(root, "g", { class: "clickable", transform: `translate(${x} ${y})`, "data-service": name });
    const machine = agents.indexOf(name);
    group.addEventListener("click", () => (machine < 0 ? name !== "plant" && (byId("service").value = name) : controls.choose(machine)));
    svg(group, "rect", { class: "body", x: -w / 2, y: -h / 2, width: w, height: h, rx: 4 });
    svg(group, "text", machine < 0 ? { y: -7, "font-weight": 700 } : { x: -31 }, name);
    if (machine >= 0) {
      svg(group, "rect", { x: -w / 2, y: -h / 2, width: 6, height: h, fill: layout.colours[machine % layout.colours.length] });
    }
    return { name, machine, group, status: svg(group, "text", machine < 0 ? { y: 8 } : { x: 28 }) };
  });

  return (state) => {
    for (const { name, machine, group, status } of nodes) {
      const cause = state.down[name];
      const attack = state.attacks.find((each) => each.agents.includes(name));
      const mode = machine < 0 ? "" : state.modes[machine];
      const health = attack ? `⚠ ${attack.action}` : mode === "down" ? "✕ silent" : (MODES[mode] ?? "✓ up");
      update(group, { "data-state": cause ? "down" : mode });
      update(status, {}, cause ? `✕ ${CAUSES[cause]}` : health);
    }
    for (const { ends, group } of links) {
      const attack = state.links.find(([a, b]) => ends.includes(a) && ends.includes(b));
      update(group, { "data-state": attack?.[2] ?? (ends.some((end) => state.down[end]) ? "idle" : "") });
    }
    for (const { link, prefix, text } of meters) {
      const rate = (state.bytes_per_s[link] ?? 0) / 1000;
      update(text, {}, `${prefix}${rate.toFixed(rate < 10 ? 1 : 0)} kB/s`);
    }
    update(byId("monitor"), {}, "✓ monitor: it serves this page");
  };
}
