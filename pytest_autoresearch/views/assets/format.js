// Numbers and words, as the terminal shows them.

const STATUS_NAMES = {
  keep: "Kept",
  discard: "Discarded",
  checks_failed: "Failed checks",
  crash: "Crashed",
  unknown: "Unknown",
  reverted: "Reverted",
  attempt: "Not judged",
};
const SCALES = [
  { per: { ns: 1e-9, µs: 1e-6, us: 1e-6, ms: 1e-3, s: 1 }, ladder: ["s", "ms", "µs", "ns"] },
  {
    per: { B: 1, kB: 1e3, KiB: 2 ** 10, MB: 1e6, MiB: 2 ** 20, GiB: 2 ** 30 },
    ladder: ["GiB", "MiB", "KiB", "B"],
  },
];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const MOMENT = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

// The unit in which a value reads best, and the factor that leads there.
function bestUnit(value, unit) {
  const scale = SCALES.find(({ per }) => Object.hasOwn(per, unit));
  if (!scale || !value) return [unit, 1];
  const { per, ladder } = scale;
  const best = ladder.find((step) => Math.abs(value) * per[unit] >= per[step]) ?? ladder.at(-1);
  return [best, per[unit] / per[best]];
}

function digits(value, significant = 4) {
  const size = Math.abs(value);
  return size >= 1e4 && size < 1e15 ? WHOLE.format(value) : `${+value.toPrecision(significant)}`;
}

function quantity(value, unit, isDerived = false) {
  if (value === null) return "–";
  const [shown, factor] = bestUnit(value, unit);
  return `${isDerived ? "≈" : ""}${digits(value * factor)} ${shown}`.trim();
}

const valueOf = (run, segment) => quantity(run.metric, segment.unit, run.is_derived);
const sign = (value) => (value < 0 ? "−" : "+");
const signed = (value, unit) => sign(value) + quantity(Math.abs(value), unit);
const moment = (timestamp) => (timestamp ? MOMENT.format(timestamp) : "");
const plural = (number, noun) => `${WHOLE.format(number)} ${noun}${number === 1 ? "" : "s"}`;

function percent(change) {
  if (change >= 9) return `×${digits(change + 1, 3)}`;
  return `${sign(change)}${Math.abs(change * 100).toFixed(1)}%`;
}

// The change of a run or a benchmark: its amount, its interval, and whether it is better or worse.
function describeChange(facts, segment) {
  let amount = facts.change ?? null, ends = null, show = percent;
  if (facts.ratio !== null) {
    [amount, ends] = [facts.ratio - 1, facts.interval?.map((end) => end - 1)];
  } else if (facts.delta !== null) {
    [amount, ends] = [facts.delta, facts.delta_interval];
    show = (delta) => signed(delta, segment.unit);
  }
  if (amount === null) return { text: "", interval: "", tone: "level" };
  const doubtful = ends && ends[0] <= 0 && ends[1] >= 0;
  return {
    text: show(amount),
    interval: facts.unconfirmed ? "unconfirmed" : (ends?.map(show).join(" to ") ?? ""),
    tone: doubtful ? "level" : toneOf(amount, segment),
  };
}

function toneOf(amount, segment) {
  if (!amount) return "level";
  return amount < 0 === (segment.direction === "lower") ? "better" : "worse";
}

function statusBadge(run) {
  if (run.reverted) return el("span.badge.discard", STATUS_NAMES.reverted);
  if (run.reason === "baseline") return el("span.badge.baseline", "Baseline");
  return el(`span.badge.${run.status}`, STATUS_NAMES[run.status]);
}
