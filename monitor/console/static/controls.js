// The attack buttons. Each sends a scenario's event, as `flcgrid attack` does.
import { byId, html, update } from "./dom.js";

const RECLOSE_AFTER_S = 4;
const MONITOR_AWAY_S = 5; // it serves this page, so nothing here could bring it back

export function say({ note, error, command }) {
  const reply = byId("reply");
  update(reply, { class: error ? "alarm" : "" });
  reply.replaceChildren(error ? `Refused: ${error}` : `${note} `);
  if (command) html(reply, "code", {}, command);
}

async function post(path, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const answer = await fetch(path, request).then((x) => x.json(), () => ({ error: "the monitor does not answer." }));
  say(answer);
  return answer;
}

export function setUpControls(layout) {
  const agents = layout.machines.map((each) => each.agent);
  const hubs = ["central", "plant", "fl-server"];
  const choices = {
    line: layout.lines.map((each) => each.name),
    agent: agents,
    machine: layout.machines.map((each) => each.name),
    service: ["central", "fl-server", "monitor", ...agents],
    link: [...[...agents, "*"].flatMap((agent) => hubs.map((hub) => `${agent}/${hub}`)), "plant>central"],
  };
  for (const [id, names] of Object.entries(choices)) for (const name of names) html(byId(id), "option", {}, name);
  byId("line").value = layout.favourite ?? (layout.lines.find((each) => !each.splits) ?? layout.lines[0]).name;

  const order = (action, target, more) => post("order", { action, target, ...more });
  const value = (id) => byId(id).value;
  function fault(line) {
    byId("line").value = line.name;
    const trip = line.splits ? {} : { trip: line.name, reclose_after_s: RECLOSE_AFTER_S };
    return post("order", { action: "fault", bus: layout.buses[line.ends[1]].number, ...trip });
  }
  let centreDown = false;
  const clicks = {
    centre: () => order(centreDown ? "restart" : "kill", "central"),
    fault: () => fault(layout.lines[byId("line").selectedIndex]),
    trip: () => post("order", { action: "trip", line: value("line") }),
    poison: () => order("poison", value("agent")),
    cut: () => order("cut", value("link")),
    impair: () => order("impair", value("link"), { delay_s: value("delay") / 1000, loss: value("loss") / 100 }),
    kill: () => order("kill", value("service"), value("service") === "monitor" ? { for_s: MONITOR_AWAY_S } : {}),
    freeze: () => order("freeze", value("service"), { for_s: 3 }),
    restart: () => order("restart", value("service")),
    end: () => order("end", "*"),
    save: async () => {
      const { file } = await post("save", {});
      const href = `data:application/toml,${encodeURIComponent(file)}`;
      if (file) html(byId("reply"), "a", { href, download: "by-hand.toml" }, "Download").before(" ");
    },
  };
  for (const [id, click] of Object.entries(clicks)) byId(id).addEventListener("click", click);
  if (layout.lockstep) {
    for (const button of document.querySelectorAll(".acts")) button.disabled = true;
    say({ note: "A lockstep run takes attacks from its scenario alone, to be repeatable." });
  }

  return {
    fault,
    choose(machine) {
      byId("machine").selectedIndex = byId("agent").selectedIndex = machine;
      byId("service").value = agents[machine];
    },
    show(state) {
      centreDown = "central" in state.down;
      update(byId("centre"), {}, centreDown ? "Restart the centre" : "Kill the centre");
      const attacks = state.attacks.map((each) => `${each.action} ${each.target}`).join(", ");
      update(byId("attacks"), { title: attacks }, attacks);
    },
  };
}
