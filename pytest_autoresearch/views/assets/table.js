// The runs, newest first. Only a page of them is in the document, however long the session.

const PAGE = 100;
let limit = PAGE;
// Each has its key, its head, and what it sorts by. An attempt stands after the run before it.
const COLUMNS = [
  ["run", "Run", (row) => row.run ?? row.after + 0.5],
  ["status", "Status", (row) => row.status],
  ["hypothesis", "Hypothesis", (row) => row.description.toLowerCase()],
  ["value", "Value", (row) => row.metric, ".number"],
  ["change", "Change", (row) => row.change ?? row.delta, ".number"],
  ["interval", "99% interval", (row) => row.interval?.[1] ?? row.delta_interval?.[1]],
  ["when", "When", (row) => row.timestamp, ".number"],
];

function revisitsBadge(run, open) {
  const earlier = run.revisits_run;
  return earlier !== null && button("badge.revisits", () => open(earlier), `revisits ${earlier}`);
}

function reasonOf(run) {
  const plain = [null, "baseline", "improved"].includes(run.reason);
  return !plain && el("span.reason", run.reason.replaceAll("_", " "));
}

const agentOf = ({ agent }) => agent && el("span.reason", `agent ${agent.split(":")[0]}`);

function runRow(run, segment, open) {
  const change = describeChange(run, segment);
  const row = el(
    `tr.${run.status}`,
    el("td", keyed(`run ${run.run}`, button("link", () => open(run.run), `${run.run}`))),
    el("td", statusBadge(run)),
    el("td", el("div.hypothesis", el("span.clamped", run.description), revisitsBadge(run, open), reasonOf(run), agentOf(run))),
    el("td.number", valueOf(run, segment)),
    el(`td.number.${change.tone}`, change.text),
    el("td.quiet", change.interval),
    el("td.number.quiet", moment(run.timestamp)),
  );
  row.addEventListener("click", () => open(run.run));
  return row;
}

function attemptRow(attempt, open) {
  const told = [attempt.description, attempt.message].filter(Boolean).join(": ");
  const opener = keyed(`run ${attempt.id}`, button("link", () => open(attempt.id), "–"));
  opener.setAttribute("aria-label", "Open what was not judged");
  const row = el(
    "tr.attempt",
    el("td", opener),
    el("td", el("span.badge.discard", STATUS_NAMES.attempt)),
    el("td", el("div.hypothesis", el("span.clamped", attempt.iteration && `Iteration ${attempt.iteration}. `, told), reasonOf(attempt), agentOf(attempt))),
    [1, 2, 3].map(() => el("td")),
    el("td.number.quiet", moment(attempt.timestamp)),
  );
  row.addEventListener("click", () => open(attempt.id));
  return row;
}

const rowOf = (row, segment, open) => (row.status === "attempt" ? attemptRow(row, open) : runRow(row, segment, open));
const asTyped = (text) => text.toLowerCase().replaceAll("−", "-");

// Read off the row itself, so that whatever is on screen is found.
function searchable(row, segment) {
  const shown = () => [...rowOf(row, segment).cells].map((cell) => cell.textContent);
  return (row.searchable ??= asTyped([...shown(), row.commit, row.agent].join(" ")));
}

function sorted(rows) {
  const keyOf = (COLUMNS.find(([key]) => key === view.sort) ?? COLUMNS[0])[2];
  const sign = view.order === "up" ? 1 : -1;
  const compare = (one, other) => (one < other ? -sign : one > other ? sign : 0);
  // What has no value comes last, either way.
  const has = (row) => (keyOf(row) ?? null) !== null;
  const newest = [...rows].reverse();
  return [...newest.filter(has).sort((one, other) => compare(keyOf(one), keyOf(other))), ...newest.filter((row) => !has(row))];
}

function headOf([key, name, , kind]) {
  const isSorted = (view.sort ?? "run") === key;
  const order = isSorted && view.order === "up" ? null : "up";
  const sort = () => show({ sort: key, order });
  const head = el(`th${kind ?? ""}`, keyed(`sort ${key}`, button("sort", sort, name)));
  head.addEventListener("click", sort);
  if (isSorted) head.setAttribute("aria-sort", view.order === "up" ? "ascending" : "descending");
  return head;
}

// A baseline is listed under All, and counted nowhere.
const kindOf = (row) => (row.reverted ? "reverted" : row.is_baseline ? "baseline" : row.status);

function drawTable(segment, runs, attempts, open) {
  const rows = [...runs, ...attempts.map((attempt) => ({ ...attempt, status: "attempt" }))];
  const counts = { ...segment.experiments, attempt: attempts.length };
  const status = counts[view.status] ? view.status : null;
  const statuses = Object.entries(counts).filter(([, number]) => number);
  const all = statuses.reduce((sum, [, number]) => sum + number, 0);
  fill(
    byId("filters"),
    [[null, all], ...statuses].map(([each, number]) =>
      choice(`status ${each}`, status === each, () => show({ status: each }), STATUS_NAMES[each] ?? "All", el("small", WHOLE.format(number))),
    ),
  );
  fill(byId("runs").tHead.rows[0], COLUMNS.map(headOf));
  if (byId("search").value !== (view.q ?? "")) byId("search").value = view.q ?? "";
  const words = asTyped(view.q ?? "").split(/\s+/).filter(Boolean);
  const matching = rows
    .filter((row) => status === null || kindOf(row) === status)
    .filter((row) => words.every((word) => searchable(row, segment).includes(word)));
  const shown = sorted(matching).slice(0, limit);
  fill(byId("runs").tBodies[0], shown.map((row) => rowOf(row, segment, open)));
  byId("derived").hidden = !runs.some((run) => run.is_derived);
  byId("runs").classList.toggle("plain", !runs.some((run) => run.interval || run.delta_interval || run.unconfirmed));
  fill(byId("shown"), matching.length ? `${WHOLE.format(shown.length)} of ${plural(matching.length, "run")}` : "No run matches.");
  byId("more").hidden = shown.length === matching.length;
  byId("more").onclick = () => {
    limit += 2 * PAGE;
    draw();
  };
  byId("search").oninput = () => show({ q: byId("search").value });
}
