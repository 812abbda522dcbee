// What stands above and beside the chart: cards, the biggest gains, warnings, the run in progress.

const SHOWN_GAINS = 5;
const SHOWN_WARNINGS = 5;

function card(name, label, figure, ...remarks) {
  return el(`div.card.${name}`, el("h2", label), el("p.figure", figure), el("div.remark", remarks));
}

function gainCard(segment) {
  const { baseline, best, change } = segment;
  if (baseline === null || best === null || best === baseline) {
    return card("gain", "Total gain", "None yet", `${segment.direction} is better`);
  }
  const faster = segment.metric === "time" && segment.direction === "lower" && best > 0;
  return card(
    toneOf(best - baseline, segment) === "better" ? "gain.won" : "gain",
    "Total gain",
    change === null ? signed(best - baseline, segment.unit) : percent(change),
    faster ? `${(baseline / best).toFixed(2)}× as fast as the baseline` : `${segment.direction} is better`,
  );
}

function drawCards(segment, runs) {
  const { unit, confidence } = segment;
  const shares = Object.entries(segment.experiments).filter(([, number]) => number);
  const tried = shares.reduce((sum, [, number]) => sum + number, 0);
  const measured = runs.find((run) => run.metric !== null && run.metric === segment.baseline);
  fill(
    byId("cards"),
    gainCard(segment),
    card("start", "Baseline", quantity(segment.baseline, unit), measured && `run ${measured.run}`),
    card("record", "Best", quantity(segment.best, unit, segment.is_best_derived), segment.best_run !== null && `run ${segment.best_run}`),
    card(
      "tally",
      "Kept",
      [WHOLE.format(segment.experiments.keep), el("small", ` of ${plural(tried, "experiment")}`)],
      el("div.shares", shares.map(([status, number]) => styled(el(`i.${status}`), { flexGrow: number }))),
    ),
    card(
      "confidence",
      "Confidence",
      confidence === null ? "–" : `${digits(+confidence.toFixed(1))}×`,
      "gain over spread",
    ),
  );
}

function drawGains(segment, runs, open) {
  const gains = runs
    .filter((run) => run.status === "keep" && run.reason !== "baseline" && !run.reverted)
    .filter((run) => toneOf(run.change, segment) === "better")
    .sort((one, other) => Math.abs(other.change) - Math.abs(one.change))
    .slice(0, SHOWN_GAINS);
  const rows = gains.map((run) =>
    el("li", button(
      "win",
      () => open(run.run),
      el("span.line", el("span.clamped", run.description || `Run ${run.run}`), el("b.better", percent(run.change))),
      el("span.line", el("span.track", styled(el("i"), { width: `${(100 * run.change) / gains[0].change}%` })), el("small", `run ${run.run}`)),
    )),
  );
  fill(byId("gains"), rows.length ? rows : el("li.quiet", "No improvement has been kept yet."));
}

function drawWarnings(warnings) {
  const rest = warnings.slice(SHOWN_WARNINGS);
  fill(
    byId("warnings"),
    warnings.slice(0, SHOWN_WARNINGS).map((warning) => el("li", withCode(warning))),
    rest.length > 0 && el("li", el("details", el("summary", `${rest.length} more`), el("pre", rest.join("\n")))),
  );
}

function clock(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  return `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
}

function drawRunning(running) {
  byId("running").hidden = !running;
  if (!running) return;
  const row = (who, what, phase) => el("li", el("b", who), el("span.clamped", what), el("span.phase", phase));
  fill(
    byId("now"),
    !running.activity.length && el("b", running.phase),
    el("span.cut", running.description || running.what),
    el("time", clock(Date.now() - running.started)),
  );
  fill(
    byId("activity"),
    running.activity.map(({ agent, iteration, description, phase }) =>
      row(agent ? [`Agent ${agent}`, el("small", ` iteration ${iteration}`)] : "Change", description, phase),
    ),
    running.waiting.map(({ command, until, said }) => row("At its limit", `${command}: ${said}`, `${clock(until - Date.now())} more`)),
  );
}
