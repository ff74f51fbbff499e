// Runs the user's module behind the module interface.

import text from "weir:plugin/text@1.0.0";
import { Call } from "./call.ts";
import { Event, type Result } from "./event.ts";
import { begin } from "./globals.ts";
import { journal, parseExactly, printable, rollBack } from "./host.ts";
import { Reject, Retry, type Common, type Filter, type Output, type Source } from "./module.ts";
import { ConfigError, option, type Options } from "./options.ts";
import { parse, type Value } from "./values.ts";

type Batches = { tag: string }[];

/** For each line of the bundle, its file and line in the user's source. The build appends it. */
declare const weirPlaces: (string | null)[];

/** The error and then its stack, with the user's own files and lines. */
function describe(error: unknown): string {
  if (!(error instanceof Error))
    return printable(typeof error === "object" ? "an object was thrown" : error);
  const frames = [
    ...(error.stack ?? "").matchAll(/^ *at (.*?) ?\(?[^\s(]*:(\d+):\d+\)?$/gm),
  ].flatMap(([, name, line]) => {
    const place = weirPlaces[Number(line) - 1];
    return place ? [`    at ${name || "<anonymous>"} (${place})`] : [];
  });
  return printable([String(error).slice(0, 500), ...frames].join("\n"));
}

/** What the bindings take for the error of a `result`. */
const failure = (payload: unknown) => Object.assign(new Error(), { payload });

const milliseconds = (span: number) => Math.min(Math.max(Math.round(span) || 0, 0), 2 ** 32 - 1);

function result(made: unknown, filtered?: Event): Result {
  if (made instanceof Event) return made.result(made === filtered);
  if (made instanceof Promise) throw new TypeError("a module cannot be async");
  if (typeof made === "object" && made !== null && !Array.isArray(made))
    return new Event(made).result(false);
  const found = Array.isArray(made) ? "an array" : typeof made;
  throw new TypeError(`expected an event, an object or null, not ${found}`);
}

function results(returned: unknown, filtered?: Event): Result[] {
  const isOne =
    returned instanceof Event || returned instanceof Map || typeof returned !== "object";
  if (isOne || !(returned && Symbol.iterator in returned)) return [result(returned, filtered)];
  return Array.from(returned as Iterable<unknown>, (made) => result(made, filtered));
}

function emit(returned: unknown): void {
  const events = results(returned ?? []);
  for (const event of events) {
    if (event.tag === undefined)
      throw new TypeError("an event of a tick or a poll needs a tag: new weir.Event(…, { tag })");
    event.time ??= `${Date.now()}000000`;
  }
  if (events.length) text.emit(JSON.stringify({ events }));
}

/** Runs `work` on a call's events, and keeps them readable if the module holds on to one. */
function duringCall<T>(batches: Batches, work: (call: Call, prototype: Event) => T): T {
  const run = () => {
    const call = new Call(batches);
    // What all of the call's events share is inherited, since each property costs time to add.
    const prototype = Object.assign(Object.create(Event.prototype) as Event, {
      call,
      changes: undefined,
    });
    return { answer: work(call, prototype), held: new WeakRef(call) };
  };
  // QuickJS counts references, so the call is gone by now unless an event is still reachable.
  const { answer, held } = run();
  held.deref()?.keep();
  return answer;
}

/** Says what is wrong with the module's default export, at build time. */
function check(module: unknown, kind: string, method: string): void {
  if (typeof (module as Record<string, unknown> | undefined)?.[method] !== "function") {
    throw new TypeError(
      `the module needs \`export default weir.${kind}(…)\`, with a function \`${method}\``,
    );
  }
}

function start<Config>(module: Common<Config>): Config {
  begin();
  try {
    const options = module.options ?? ({} as Options<Config>);
    const config = option.block(options).read(parse(text.config()) as Value);
    module.start?.(config);
    return config;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw failure({ key: [], message: describe(error) });
    throw failure({ key: error.key.map(printable), message: printable(error.message) });
  }
}

/** For calls that have no error: prints it for the log, and traps, which discards their changes. */
function orTrap(work: () => void): void {
  try {
    work();
  } catch (error) {
    console.error(describe(error));
    throw error;
  }
}

export function filtering<Config>(module: Filter<Config>) {
  check(module, "filter", "filter");
  let config: Config;

  function filterAll(call: Call, prototype: Event) {
    const { size } = call;
    const { create } = Object;
    const changed = journal;
    const [events, rejected, failed]: [unknown[], unknown[], unknown[]] = [[], [], []];
    changed.undo = undefined;
    for (let index = 0; index < size; index++) {
      const event = create(prototype) as Event;
      event.index = index;
      event.own = create(null) as Event["own"];
      try {
        const returned = module.filter(event, config);
        if (returned === event && !event.changes) events[index] = event.own;
        else events[index] = returned === null ? null : results(returned, event);
      } catch (error) {
        events[index] = null;
        if (error instanceof Reject) {
          rejected.push({ ...call.place(index), reason: printable(error.message) });
        } else {
          failed.push({ ...call.place(index), reason: describe(error) });
          rollBack();
        }
      }
      changed.undo = undefined;
    }
    text.edit(JSON.stringify({ events }), true);
    return { passed: [], rejected, failed };
  }

  return {
    configure() {
      config = start(module);
      const { tickInterval, stateless } = module;
      const interval = typeof tickInterval === "function" ? tickInterval(config) : tickInterval;
      return {
        stateless: !!stateless,
        tickMilliseconds: interval === undefined ? null : milliseconds(interval),
      };
    },
    process: (batches: Batches) => duringCall(batches, filterAll),
    tick(last: boolean) {
      journal.undo = undefined;
      orTrap(() => emit(module.tick?.(last, config)));
      return [];
    },
    shutdown: () => orTrap(() => module.shutdown?.(config)),
  };
}

export function delivering<Config>(module: Output<Config>) {
  check(module, "output", "deliver");
  let config: Config;

  function deliverAll(call: Call, prototype: Event) {
    journal.undo = undefined;
    const events = Array.from({ length: call.size }, (_, index) =>
      Object.assign(Object.create(prototype) as Event, {
        index,
        own: Object.create(null) as object,
      }),
    );
    try {
      // A generator or an async function has not finished, so nothing has been delivered.
      const returned: unknown = module.deliver([...events], config);
      if (returned instanceof Promise || returned instanceof Iterator) {
        throw new TypeError("an output cannot be async or a generator");
      }
    } catch (error) {
      const isRetry = error instanceof Retry;
      const afterMilliseconds =
        isRetry && error.after !== undefined ? milliseconds(error.after) : null;
      return {
        tag: "retry",
        val: { reason: isRetry ? printable(error.message) : describe(error), afterMilliseconds },
      };
    }
    const refused = events.filter((event) => event.changes?.refusal !== undefined);
    const val = refused.map((event) => ({
      ...call.place(event.index),
      reason: printable(event.changes?.refusal),
    }));
    return val.length ? { tag: "refused", val } : { tag: "delivered" };
  }

  return {
    configure() {
      config = start(module);
    },
    deliver: (batches: Batches) => duringCall(batches, deliverAll),
    shutdown: () => orTrap(() => module.shutdown?.(config)),
  };
}

export function polling<Config, Position>(module: Source<Config, Position>) {
  check(module, "source", "poll");
  let config: Config;
  let position: string | undefined;

  return {
    configure(_: unknown, last: Uint8Array | null) {
      position = last ? new TextDecoder().decode(last) : undefined;
      config = start(module);
    },
    poll() {
      journal.undo = undefined;
      try {
        const polled = module.poll(
          position === undefined ? undefined : (parseExactly(position) as Position),
          config,
        );
        if (Object.getPrototypeOf(polled ?? 0) !== Object.prototype) {
          throw new TypeError("a source returns { events, position, delay }, and cannot be async");
        }
        emit(polled.events);
        if (polled.position !== undefined)
          text.setPosition((position = JSON.stringify(polled.position)));
        return {
          batches: [],
          delayMilliseconds: milliseconds(polled.delay ?? 1000),
          position: null,
        };
      } catch (error) {
        throw failure(describe(error));
      }
    },
    shutdown: () => orTrap(() => module.shutdown?.(config)),
  };
}
