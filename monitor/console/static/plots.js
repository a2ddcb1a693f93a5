// The live plots. Each update replaces their data, so that memory stays flat.
import { byId, update } from "./dom.js";

const WINDOW_S = 30;
const LABEL_S = 9;
const [BLUE, ORANGE, RED] = ["#2f6399", "#d9651a", "#a3123a"];

function panel(id, options = {}) {
  const figure = Bokeh.Plotting.figure({
    x_range: [0, WINDOW_S], y_range: [1e-3, 1], tools: [], toolbar_location: null,
    sizing_mode: "stretch_both", min_border_left: 46, min_border_top: 4, outline_line_color: null, ...options,
  });
  figure.axis.minor_tick_line_color = null;
  figure.axis.major_label_text_font_size = "11px";
  figure.xaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%d s" });
  const decades = new Bokeh.FixedTicker({ ticks: Array.from({ length: 41 }, (_, i) => 10 ** (i - 20)) });
  figure.yaxis.ticker = options.y_axis_type ? decades : new Bokeh.BasicTicker({ desired_num_ticks: 4 });
  figure.xgrid.visible = figure.ygrid.visible = false;
  const marks = new Bokeh.ColumnDataSource({ data: { x: [], colour: [], text: [], y: [] } });
  const lines = new Bokeh.ColumnDataSource({ data: { xs: [], ys: [], colour: [], dash: [] } });
  const colour = { field: "colour" };
  figure.add_glyph(new Bokeh.VSpan({ line_color: colour, line_dash: "dotted" }), marks);
  figure.add_glyph(new Bokeh.MultiLine({ line_color: colour, line_dash: { field: "dash" }, line_width: 1.3 }), lines);
  figure.add_glyph(new Bokeh.Text({ text_color: colour, text_font_size: "11px", text_baseline: "top", x_offset: 3 }), marks);
  Bokeh.Plotting.show(figure, byId(id));

  // `least` keeps the rounding errors of a grid at rest from filling the plot.
  return (state, x, ys, colours, { least, dashes, labelled } = {}) => {
    let [low, high] = least ?? [Infinity, -Infinity];
    for (const curve of ys) for (const y of curve) if (Number.isFinite(y)) [low, high] = [Math.min(low, y), Math.max(high, y)];
    if (low > high) [low, high] = [0.1, 1];
    const pad = 0.08 * (high - low) || 0.1;
    [low, high] = options.y_axis_type ? [10 ** Math.floor(Math.log10(low)), 10 ** Math.ceil(Math.log10(1.01 * high))] : [low - pad, high + pad];
    const end = Math.max(state.until_s, WINDOW_S);
    figure.x_range.setv({ start: end - WINDOW_S, end });
    figure.y_range.setv({ start: low, end: high });
    lines.data = { xs: ys.map(() => x), ys, colour: colours, dash: dashes ?? ys.map(() => "solid") };
    const free_s = [end - WINDOW_S, end - WINDOW_S]; // from when each row of labels has room
    const rows = state.marks.map(([t]) => {
      const row = labelled ? free_s.findIndex((from) => from <= t) : -1;
      if (row >= 0) free_s[row] = t + LABEL_S;
      return row;
    });
    marks.data = {
      x: state.marks.map(([t]) => t),
      y: rows.map((row) => high - row * 0.2 * (high - low)),
      colour: state.marks.map(([, kind]) => (kind === "fault" ? "#5b6573" : RED)),
      text: state.marks.map(([, , message], i) => (rows[i] < 0 ? "" : message.replace(/^(.{17}).{2,}/, "$1…"))),
    };
  };
}

export function drawPlots(layout) {
  Bokeh.set_log_level("warn");
  byId("voltage").parentElement.hidden = !layout.full_models;
  byId("plots").classList.toggle("four", layout.full_models);
  const [speed, angle, storage, pa, latency] = ["speed", "angle", "storage", "pa", "latency"].map((id) => panel(id));
  const training = panel("training", { y_axis_type: "log" });
  const voltage = layout.full_models && panel("voltage");
  const colours = layout.machines.map((_, i) => layout.colours[i % layout.colours.length]);
  const hertz = layout.hertz;
  update(byId("speed-title"), {}, hertz ? "Frequency (Hz)" : "Speed deviation (pu)");

  return (state) => {
    const all = (signal) => layout.machines.map((_, i) => state.curve(signal, i));
    const speeds = all("speed").map((curve) => (hertz ? Float64Array.from(curve, (x) => hertz * (1 + x)) : curve));
    speed(state, state.t, speeds, colours, { least: hertz ? [hertz - 0.05, hertz + 0.05] : [-0.01, 0.01], labelled: true });
    angle(state, state.t, all("angle"), colours);
    // The monitor sends each voltage's difference from 1 pu.
    if (voltage) voltage(state, state.t, all("voltage").map((curve) => curve.map((x) => 1 + x)), colours, { least: [0.95, 1.05] });
    storage(state, state.t, all("storage"), colours, { least: [-0.1, 0.1] });
    const estimates = ["true", "local", "central"].map((signal) => state.curve(signal, byId("machine").selectedIndex));
    pa(state, state.t, estimates, ["#000", ORANGE, BLUE], { least: [-0.1, 0.1], dashes: ["solid", "dashed", "dotted"] });
    const latencies = all("latency");
    const slowest = state.t.map((_, k) => latencies.reduce((most, curve) => (curve[k] > most || Number.isNaN(most) ? curve[k] : most), NaN));
    latency(state, state.t, [slowest], [BLUE], { least: [0, 5] });
    const rounds = state.rounds.filter(([t, loss]) => loss > 0 && t > state.until_s - WINDOW_S - 5);
    training(state, rounds.map(([t]) => t), [rounds.map(([, loss]) => loss)], [BLUE]);
    update(byId("round"), {}, layout.learning ? `federated round ${state.rounds.at(-1)?.[2] ?? 0}` : "learning is off");
  };
}
