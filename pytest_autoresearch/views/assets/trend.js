// A segment's runs as a chart.

// A run's interval in the metric's own unit.
function valueInterval(run) {
  if (run.metric === null) return null;
  if (run.ratio && run.interval) return run.interval.map((end) => (run.metric * end) / run.ratio);
  if (run.delta === null || !run.delta_interval) return null;
  return run.delta_interval.map((end) => run.metric - run.delta + end);
}

// The range to draw. One wild discard must not flatten the progress, so it goes to the edge.
function valueRange(runs, segment) {
  const ascending = (values) => values.filter((value) => value !== null).sort((a, b) => a - b);
  const all = ascending(runs.map((run) => run.metric));
  if (!all.length) return [0, 1];
  const quartiles = [0.25, 0.75].map((share) => all[Math.round(share * (all.length - 1))]);
  const kept = runs.filter((run) => run.status === "keep").map((run) => run.metric);
  const core = ascending([segment.baseline, ...kept, ...quartiles]);
  const reach = Math.max((core.at(-1) - core[0]) / 2, Math.abs(core.at(-1)) / 4);
  const near = ascending([...all, ...runs.flatMap((run) => valueInterval(run) ?? [])]).filter(
    (value) => value >= core[0] - reach && value <= core.at(-1) + reach,
  );
  const margin = (near.at(-1) - near[0]) / 10 || Math.abs(near[0]) / 10 || 1;
  return [near[0] > 0 ? Math.max(0, near[0] - margin) : near[0] - margin, near.at(-1) + margin];
}

function bestSoFar(runs, segment) {
  const steps = [];
  for (const run of runs) {
    if (run.status !== "keep" || run.metric === null || run.reverted) continue;
    if (!steps.length || toneOf(run.metric - steps.at(-1)[1], segment) === "better") steps.push([run.run, run.metric]);
  }
  return steps;
}

function runTip(run, segment) {
  const change = describeChange(run, segment);
  return [
    el("div.line", el("b", `Run ${run.run}`), statusBadge(run)),
    el("p.clamped", run.description),
    el("div.line", valueOf(run, segment), el(`b.${change.tone}`, change.text)),
  ];
}

function drawRuns(holder, runs, segment, open) {
  const [low, high] = valueRange(runs, segment), span = [runs[0].run, runs.at(-1).run];
  const [unit, factor] = bestUnit((Math.abs(low) + Math.abs(high)) / 2, segment.unit);
  drawChart(holder, {
    label: `${segment.metric} over ${plural(runs.length, "run")}`,
    span,
    range: [low, high],
    baseline: segment.baseline,
    line: staircase(bestSoFar(runs, segment), span[1]),
    points: runs.map((run) => ({
      place: run.run,
      value: run.metric,
      kind: run.status,
      interval: valueInterval(run),
      tip: () => runTip(run, segment),
      open: () => open(run.run),
    })),
    axes: {
      name: "run",
      baseline: "baseline",
      levels: ticks(low * factor, high * factor, 6).map((tick) => ({
        value: tick / factor,
        label: `${digits(tick, 8)} ${unit.length <= 3 ? unit : ""}`.trim(),
      })),
      places: (room) => ticks(...span, Math.max(1, room / 70), 1).map((place) => ({ place, label: `${place}` })),
    },
  });
}
