// The runs, newest first. Only a page of them is in the document, however long the session.

const PAGE = 100;
const filter = { status: null, limit: PAGE };

function revisitsBadge(run, open) {
  const earlier = run.revisits_run;
  return earlier !== null && button("badge.revisits", () => open(earlier), `revisits ${earlier}`);
}

function reasonOf(run) {
  const plain = [null, "baseline", "improved"].includes(run.reason);
  return !plain && el("span.reason", run.reason.replaceAll("_", " "));
}

function runRow(run, segment, open) {
  const change = describeChange(run, segment);
  const row = el(
    `tr.${run.status}`,
    el("td", button("link", () => open(run.run), `${run.run}`)),
    el("td", statusBadge(run)),
    el("td", el("div.hypothesis", el("span.clamped", run.description), revisitsBadge(run, open), reasonOf(run))),
    el("td.number", quantity(run.metric, segment.unit)),
    el(`td.number.${change.tone}`, change.text),
    el("td.quiet", change.interval),
    el("td.number.quiet", moment(run.timestamp)),
  );
  row.addEventListener("click", () => open(run.run));
  return row;
}

function searchable(run) {
  const revisits = run.revisits_run === null ? "" : `revisits ${run.revisits_run}`;
  const reason = run.reason?.replaceAll("_", " ");
  return [run.run, run.description, reason, run.commit, revisits].join(" ").toLowerCase();
}

function drawTable(segment, runs, open) {
  const refilter = (changes) => {
    Object.assign(filter, { limit: PAGE }, changes);
    drawTable(segment, runs, open);
  };
  if (!segment.counts[filter.status]) filter.status = null;
  const statuses = Object.entries(segment.counts).filter(([, number]) => number);
  fill(
    byId("filters"),
    [[null, segment.runs], ...statuses].map(([status, number]) =>
      choice(filter.status === status, () => refilter({ status }), STATUS_NAMES[status] ?? "All", el("small", WHOLE.format(number))),
    ),
  );
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matching = runs
    .filter((run) => filter.status === null || run.status === filter.status)
    .filter((run) => words.every((word) => searchable(run).includes(word)));
  const shown = matching.slice(-filter.limit).reverse();
  fill(byId("runs").tBodies[0], shown.map((run) => runRow(run, segment, open)));
  byId("runs").classList.toggle("plain", !runs.some((run) => run.interval || run.delta_interval || run.unconfirmed));
  fill(byId("shown"), matching.length ? `${WHOLE.format(shown.length)} of ${plural(matching.length, "run")}` : "No run matches.");
  byId("more").hidden = shown.length === matching.length;
  byId("more").onclick = () => refilter({ limit: filter.limit + 2 * PAGE });
  byId("search").oninput = () => refilter({});
}
