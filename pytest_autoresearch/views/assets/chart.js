// The trend. Each kind of mark is one path, so thousands of runs cost a dozen elements.

const SHAPES = {
  discard: circle,
  unknown: circle,
  checks_failed: (x, y, r) => `M${x} ${y - r - 1}l${r + 1} ${r + 1}l${-r - 1} ${r + 1}l${-r - 1} ${-r - 1}z`,
  crash: (x, y, r) => `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`,
  keep: circle,
};

function circle(x, y, r) {
  return `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
}

function arrowhead(x, y, r, up) {
  const rise = up ? -2 * r : 2 * r;
  return `M${x - r - 1} ${y - rise / 2}l${r + 1} ${rise}l${r + 1} ${-rise}z`;
}

// The caps are wider than the mark, so that a tight interval still shows beside it.
function whisker(x, [from, to], cap) {
  return `M${x} ${from}V${to}M${x - cap} ${from}h${2 * cap}M${x - cap} ${to}h${2 * cap}`;
}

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

function ticks(low, high, most, smallest = 0) {
  const rough = Math.max((high - low) / most, smallest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

function bestSoFar(points, segment, right) {
  let best = null, path = "";
  for (const { run, x, y } of points) {
    if (run.status !== "keep" || run.metric === null || run.reverted) continue;
    if (best === null) path = `M${x} ${y}`;
    else if (toneOf(run.metric - best, segment) === "better") path += `H${x}V${y}`;
    else continue;
    best = run.metric;
  }
  return path && `${path}H${right}`;
}

function drawChart(holder, runs, segment, open) {
  const width = holder.clientWidth, height = holder.clientHeight;
  const [low, high] = valueRange(runs, segment);
  const [unit, factor] = bestUnit((Math.abs(low) + Math.abs(high)) / 2, segment.unit);
  const levels = ticks(low * factor, high * factor, 6).map((tick) => ({
    value: tick / factor,
    label: `${digits(tick, 8)} ${unit.length <= 3 ? unit : ""}`.trim(),
  }));
  const left = 14 + 7 * Math.max(2, ...levels.map(({ label }) => label.length));
  const right = width - 6, top = 10, bottom = height - 40;
  const first = runs[0].run, last = runs.at(-1).run;
  const round = (position) => Math.round(position * 10) / 10;
  const toX = (run) => round(left + 14 + ((run - first) / (last - first || 1)) * (right - left - 28));
  const toY = (value) =>
    round(bottom - Math.min(1, Math.max(0, (value - low) / (high - low))) * (bottom - top));
  const points = runs.map((run) => ({
    run,
    x: toX(run.run),
    // Runs that measured nothing have a lane of their own, below the axis.
    y: run.metric === null ? bottom + 11 : toY(run.metric),
    beyond: run.metric !== null && (run.metric > high || run.metric < low),
  }));

  const radius = Math.min(3.5, Math.max(1.4, (right - left) / runs.length / 1.5));
  const best = bestSoFar(points, segment, right);
  const start = points.find(({ run }) => run.status === "keep" && run.metric !== null);
  const baselineY = segment.baseline === null ? null : toY(segment.baseline);
  const marks = Object.entries(SHAPES).map(([status, shape]) => {
    const own = points.filter(({ run }) => run.status === status);
    const r = status === "keep" ? Math.max(3.5, radius + 1.5) : radius;
    const whiskers = own.map(({ run, x, beyond }) => {
      const ends = !beyond && valueInterval(run)?.map(toY);
      return ends ? whisker(x, ends, r * 1.5) : "";
    });
    const shapes = own.map(({ x, y, beyond }) => (beyond ? arrowhead(x, y, r, y === top) : shape(x, y, r)));
    return [
      svg("path", { class: `whiskers ${status}`, d: whiskers.join("") }),
      svg("path", { class: `points ${status}`, d: shapes.join("") }),
    ];
  });
  const halo = svg("circle", { class: "halo", r: 10, visibility: "hidden" });
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": `${segment.metric} over ${plural(runs.length, "run")}` },
    levels.map(({ value, label }) => [
      svg("path", { class: "grid", d: `M${left} ${toY(value)}H${right}` }),
      svg("text", { x: left - 8, y: toY(value) + 4, "text-anchor": "end" }, label),
    ]),
    ticks(first, last, width / 70, 1).map((run) =>
      svg("text", { x: toX(run), y: height - 6, "text-anchor": "middle" }, `${run}`),
    ),
    svg("text", { x: left - 8, y: height - 6, "text-anchor": "end" }, "run"),
    best && svg("path", { class: "gained", d: `${best}V${baselineY}H${start.x}z` }),
    baselineY !== null && [
      svg("path", { class: "baseline", d: `M${left} ${baselineY}H${right}` }),
      svg("text", { x: right, y: baselineY - 6, "text-anchor": "end" }, "baseline"),
    ],
    marks.slice(0, -1),
    svg("path", { class: "best", d: best }),
    marks.at(-1),
    halo,
  );
  const tip = el("div.tip");
  tip.hidden = true;
  fill(holder, picture, tip);
  followPointer(picture, points, { halo, tip, segment, open });
}

function followPointer(picture, points, { halo, tip, segment, open }) {
  const nearest = (event) => {
    const frame = picture.getBoundingClientRect();
    const away = ({ x, y }) => Math.hypot(x + frame.left - event.clientX, y + frame.top - event.clientY);
    const point = points.reduce((one, other) => (away(other) < away(one) ? other : one));
    return away(point) < 40 ? point : null;
  };
  const show = (point) => {
    tip.hidden = !point;
    halo.setAttribute("visibility", point ? "visible" : "hidden");
    picture.style.cursor = point ? "pointer" : "";
    if (!point) return;
    const { run, x, y } = point, change = describeChange(run, segment);
    halo.setAttribute("cx", x);
    halo.setAttribute("cy", y);
    fill(
      tip,
      el("div.line", el("b", `Run ${run.run}`), statusBadge(run)),
      el("p.clamped", run.description),
      el("div.line", quantity(run.metric, segment.unit), el(`b.${change.tone}`, change.text)),
    );
    const left = Math.max(0, Math.min(x - tip.offsetWidth / 2, picture.clientWidth - tip.offsetWidth));
    const top = y > tip.offsetHeight + 16 ? y - tip.offsetHeight - 16 : y + 16;
    styled(tip, { left: `${left}px`, top: `${top}px` });
  };
  picture.addEventListener("pointermove", (event) => show(nearest(event)));
  picture.addEventListener("pointerleave", () => show(null));
  picture.addEventListener("click", (event) => {
    const point = nearest(event);
    if (point) open(point.run.run);
  });
}
