// `history`: a chart for each benchmark, of its change since the first commit that runs it.

const found = JSON.parse(byId("report").textContent);
const changeOf = (row) => describeChange({ delta: null, ...row }, found);
const rangeOf = ({ since, commit }) => `${found.names[since]}..${found.names[commit]}`;

function pointOf(row, value, kind) {
  const change = changeOf(row);
  const tip = () => [el("b", rangeOf(row)), el("div.line", el(`b.${change.tone}`, change.text), el("small", change.interval))];
  return { place: row.commit, value, kind, tip };
}

// It ends where a stretch was not measured, as nothing says at what level it goes on.
function courseOf({ ends: [whole], stretches, steps }) {
  const line = [[whole?.since ?? stretches[0].since, 0]], points = [];
  for (const stretch of stretches) {
    const [place, value] = line.at(-1);
    if (stretch.since !== place || !stretch.ratio) break;
    line.push([stretch.commit, (value + 1) * stretch.ratio - 1]);
    points.push(pointOf(stretch, line.at(-1)[1], steps.some((step) => step.commit === stretch.commit) ? "keep" : "discard"));
  }
  if (whole?.ratio) points.push({ ...pointOf(whole, whole.ratio - 1, "checks_failed"), interval: whole.interval?.map((end) => end - 1) });
  return { line, points };
}

function commitLabels(room) {
  const last = found.names.length - 1, widest = found.names.reduce((most, name) => Math.max(most, name.length), 0);
  const stride = Math.ceil(last / Math.max(1, Math.floor(room / (8 * widest + 40))));
  const places = found.names.map((_, place) => place).filter((place) => place === last || (place % stride === 0 && last - place >= stride));
  return places.map((place) => ({ place, label: found.names[place] }));
}

function heading({ name, ends: [whole] }) {
  if (!whole) return el("div.heading", el("h2", name), el("small", "Its ends could not be compared."));
  const change = changeOf(whole);
  return el(
    "div.heading",
    el("h2", name),
    el("span.ends", `${quantity(whole.base, found.unit)} to ${quantity(whole.candidate, found.unit)}`),
    el(`b.${change.tone}`, change.text),
    el("small", change.interval),
  );
}

const courses = found.charts.map(courseOf);
// A range of at least a tenth either way keeps noise from looking like a trend.
const values = [-0.1, 0.1, ...courses.flatMap(({ points }) => points.flatMap(({ value, interval }) => interval ?? value))].sort((a, b) => a - b);
const margin = (values.at(-1) - values[0]) / 12, range = [values[0] - margin, values.at(-1) + margin];
const levels = ticks(...range, 6).map((value) => ({ value, label: value ? `${sign(value)}${digits(Math.abs(value) * 100)}%` : "0%" }));

document.title = `${found.names[0]} to ${found.names.at(-1)}`;
fill(byId("range"), document.title);
fill(byId("warnings"), found.limits.map((limit) => el("li", withCode(limit))));
fill(
  byId("content"),
  found.charts.map((chart, index) => {
    const holder = el("div.chart"), axes = { name: "commit", baseline: "", levels, places: commitLabels };
    const drawn = { label: chart.name, span: [0, found.names.length - 1], range, baseline: 0, axes, ...courses[index] };
    new ResizeObserver(() => drawChart(holder, drawn)).observe(holder);
    const steps = chart.steps.map((step) => el("li", el(`b.${changeOf(step).tone}`, changeOf(step).text), ` ${step.told}`));
    return el("section.panel", heading(chart), holder, el("ul", steps, chart.ends[0]?.told && el("li", chart.ends[0].told)));
  }),
);
