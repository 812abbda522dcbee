// One run: its benchmarks, notes and diff.

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function section(title, ...children) {
  return el("section", el("h3", title), children);
}

function definitions(title, values) {
  const pairs = Object.entries(values).map(([key, value]) => [el("dt", key), el("dd", asText(value))]);
  return pairs.length > 0 && section(title, el("dl", pairs));
}

function benchmarkList(benchmarks, segment) {
  const rows = Object.entries(benchmarks);
  const size = (row) => (row.ratio > 0 ? Math.abs(Math.log(row.ratio)) : 0);
  const largest = rows.reduce((most, [, row]) => Math.max(most, size(row)), 0.05);
  rows.sort(([, one], [, other]) => size(other) - size(one));
  const items = rows.map(([name, row]) => {
    const change = describeChange(row, segment);
    const bar = styled(el(`i.${change.tone}`), {
      width: `${(50 * size(row)) / largest}%`,
      [row.ratio < 1 ? "right" : "left"]: "50%",
    });
    const before = row.base === null ? "" : `${quantity(row.base, segment.unit)} → `;
    return el(
      "li",
      el("span.name", name, row.role && el("span.badge.discard", row.role)),
      el(`b.${change.tone}`, change.text),
      el("small", before + quantity(row.candidate, segment.unit)),
      row.ratio === null ? el("span") : el("span.swing", bar),
      el("small.number", change.interval),
    );
  });
  return items.length > 0 && section("Benchmarks, as measured in this run", el("ul.benchmarks", items));
}

function diffView(run) {
  if (!run.diff) return el("p.quiet", run.no_diff);
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  let inHunk = false;
  const lines = run.diff.replace(/\n$/, "").split("\n").map((line) => {
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      return el("span.file", line.match(/^diff --git a\/(.*) b\/\1$/)?.[1] ?? line);
    }
    inHunk ||= line.startsWith("@@");
    if (inHunk) return el(`span.${kinds[line[0]] ?? "context"}`, line);
    return !/^(index|---|\+\+\+) /.test(line) && el("span.hunk", line);
  });
  return [
    el("pre.diff", el("code", lines)),
    run.diff_cut && el("p.quiet", "Cut short here. ", el("code", `autoresearch show ${run.run}`), " prints it all."),
  ];
}

function drawDetail(run, segment, open) {
  const change = describeChange(run, segment);
  const facts = [
    moment(run.timestamp),
    run.commit,
    run.agent && `agent ${run.agent}`,
    Number.isInteger(run.pairs) && run.pairs > 0 && plural(run.pairs, "pair"),
    run.duration !== null && `${run.duration.toFixed(1)} s`,
  ];
  showDetail(
    [el("b", `Run ${run.run}`), statusBadge(run), revisitsBadge(run, open), reasonOf(run)],
    el("h2", run.description),
    el("p.quiet", facts.filter(Boolean).join(" · ")),
    run.metric !== null &&
      el("p.result", el("b", valueOf(run, segment)), el(`b.${change.tone}`, change.text), el("span.quiet", change.interval)),
    run.is_derived && el("small", "≈ is worked out from the baseline and the changes measured since."),
    run.message && el("p", withCode(run.message)),
    run.test && section("The input that differs, as a test", el("pre.output", run.test)),
    (run.checked || run.notes.length > 0) &&
      section("What was checked", el("ul.checked", [run.checked, ...run.notes].filter(Boolean).map((each) => el("li", withCode(each))))),
    benchmarkList(run.benchmarks, segment),
    definitions("Other metrics", run.metrics),
    definitions("Notes", run.asi),
    run.output && section("Output", el("pre.output", run.output)),
    section("Diff", diffView(run)),
  );
}

function drawAttempt(attempt) {
  const facts = [moment(attempt.timestamp), attempt.agent && `agent ${attempt.agent}`, attempt.files.join(", ")];
  const saved = attempt.saved[0]?.match(/attempt-\d+$/);
  showDetail(
    [el("b", attempt.iteration ? `Iteration ${attempt.iteration}` : "A change"), el("span.badge.discard", STATUS_NAMES.attempt), reasonOf(attempt)],
    el("h2", attempt.description),
    el("p.quiet", facts.filter(Boolean).join(" · ")),
    el("p", withCode(attempt.message)),
    saved && el("p", withCode(`\`autoresearch restore ${saved}\` brings the change back.`)),
    definitions("Notes", attempt.asi),
    attempt.output && section("Output", el("pre.output", attempt.output)),
  );
}

function showDetail(heading, ...children) {
  const dialog = byId("detail"), close = button("icon", () => dialog.close(), "×");
  close.setAttribute("aria-label", "Close");
  fill(dialog, el("article", el("div.masthead", heading, close), children));
  if (!dialog.open) dialog.showModal();
  close.focus({ preventScroll: true });
}
