// The page's state, and where it comes from: the file itself, or the server's events.

const report = JSON.parse(byId("report").textContent);
const state = { session: null, running: null, opened: null, drawn: null };
// What the user chose is in the address, to be reloaded or shared. Without a segment, the page
// follows the newest.
let view = viewInAddress();

function viewInAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function show(changes) {
  view = Object.fromEntries(Object.entries({ ...view, ...changes }).filter(([, value]) => value).map(([key, value]) => [key, `${value}`]));
  history.replaceState(null, "", `#${new URLSearchParams(view)}`);
  if (!("run" in changes)) limit = PAGE;
  draw();
}

const openRun = (number) => show({ run: `${number}` });

function currentSegment() {
  const { segments, runs } = state.session;
  const segment = segments[view.segment - 1] ?? segments.at(-1);
  return [segment, runs.filter((run) => run.segment === segment.segment)];
}

function draw() {
  keepingFocus(drawSession);
  state.opened = /^a?\d+$/.test(view.run) ? view.run : null;
  if (state.opened !== null) return drawRun(state.opened);
  state.drawn = null;
  byId("detail").close();
}

function drawSession() {
  const { project, segments, attempts } = state.session;
  const [segment, runs] = currentSegment();
  const pick = (index) => show({ segment: index === segments.length - 1 ? null : index + 1 });
  document.title = `${segment.objective || project} · autoresearch`;
  fill(byId("project"), project);
  fill(byId("objective"), segment.objective || project);
  fill(
    byId("segments"),
    segments.length > 1 &&
      segments.map((other, index) =>
        choice(`segment ${index}`, other === segment, () => pick(index), `${index + 1}. ${other.metric}`, el("small", plural(other.runs, "run"))),
      ),
  );
  byId("empty").hidden = runs.length > 0;
  byId("content").hidden = !runs.length;
  if (!runs.length) return;
  fill(byId("trend-title"), segment.metric, el("small", ` ${segment.direction} is better`));
  byId("interval-legend").hidden = !runs.some(valueInterval);
  drawCards(segment, runs);
  drawGains(segment, runs, openRun);
  drawTotals(state.session, segment);
  drawTable(segment, runs, attempts.filter((attempt) => attempt.segment === segment.segment), openRun);
  drawTrend();
}

function drawTrend() {
  if (byId("content").hidden) return;
  const [segment, runs] = currentSegment();
  drawRuns(byId("chart"), runs, segment, openRun);
}

function takeSession(session) {
  state.session = session;
  draw();
}

function takePresent({ running, warnings, last_loop: ended }) {
  state.running = running;
  drawRunning(running);
  fill(byId("last-loop"), ended).hidden = !ended;
  drawWarnings(warnings);
}

async function loadRun(number) {
  if (number.startsWith("a")) return state.session.attempts.find(({ id }) => id === number) ?? Promise.reject(new Error("It is not in the log."));
  if (report) return report.details[number] ?? Promise.reject(new Error(`There is no run ${number}.`));
  const answer = await fetch(`runs/${number}${location.search}`);
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

async function drawRun(number) {
  try {
    const run = await loadRun(number), facts = JSON.stringify(run);
    // Drawing it again for nothing would take away what the reader has selected.
    if (number !== state.opened || facts === state.drawn) return;
    state.drawn = facts;
    if (run.id) drawAttempt(run);
    else drawDetail(run, state.session.segments[run.segment], openRun);
  } catch (error) {
    if (number !== state.opened) return;
    state.drawn = null;
    showDetail(el("b", `Run ${number}`), el("p", `Could not load this run. ${error.message}`));
  }
}

function setConnection(kind, text) {
  byId("connection").className = kind;
  fill(byId("connection"), text);
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
});
byId("detail").addEventListener("click", ({ target, currentTarget }) => {
  if (target === currentTarget) currentTarget.close();
});
byId("detail").addEventListener("close", () => {
  if (!view.run || byId("detail").open) return;
  const key = `run ${view.run}`;
  show({ run: null });
  [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus();
});
addEventListener("hashchange", () => {
  view = viewInAddress();
  if (state.session) draw();
});
new ResizeObserver(drawTrend).observe(byId("chart"));

if (report) {
  setConnection("written", `Report of ${moment(report.written)}`);
  takeSession(report.session);
  takePresent(report.present);
} else {
  const events = new EventSource(`events${location.search}`);
  events.addEventListener("open", () => setConnection("live", "Live"));
  events.addEventListener("error", () => {
    setConnection("lost", "Disconnected");
    drawRunning((state.running = null));
  });
  events.addEventListener("session", ({ data }) => takeSession(JSON.parse(data)));
  events.addEventListener("present", ({ data }) => takePresent(JSON.parse(data)));
  setInterval(() => drawRunning(state.running), 1000);
}
