// An event: changes of its own, over a record that weir holds.

import type { Call } from "./call.ts";
import { clone, freeze, table, type Fields, type Table, type Value } from "./values.ts";

/** What an event has besides its fields. */
export interface Label {
  tag?: string | undefined;
  time?: Date | undefined;
  timeNs?: bigint | undefined;
}

/** What has happened to an event besides simple fields being set. */
interface Changes {
  tag?: string;
  timeNs?: bigint;
  /** The keys that weir's record no longer has. */
  removed?: Set<string>;
  /** Whether none of weir's record is left. */
  isWhole?: boolean;
  refusal?: string;
}

/** An item of `text.edit` or `text.emit`. */
export interface Result {
  tag?: string | undefined;
  time?: string | undefined;
  record?: unknown;
  remove?: string[];
  set?: unknown;
}

const LARGEST = Number.MAX_SAFE_INTEGER;

function describe(value: unknown): string {
  if (value === null) return "null";
  if (typeof value === "object") return Array.isArray(value) ? "an array" : "an object";
  return `a ${typeof value}`;
}

/**
 * A record, used like a `Map`, with a tag and a time.
 *
 * An event that a filter makes gets the tag and time of the one being filtered, unless it has its
 * own. In a tick or a poll it needs a tag, and its time is the present by default.
 */
export class Event {
  /** @internal */
  declare call: Call | undefined;
  /** @internal */
  declare index: number;
  /** @internal The fields that were set, and the objects that were read, which may have changed. */
  declare own: Table<unknown>;
  /** @internal Absent as long as `own` can be sent as it is, and says all. */
  declare changes: Changes | undefined;

  constructor(record: object = {}, { tag, time, timeNs }: Label = {}) {
    this.clear();
    const isMap = record instanceof Map || record instanceof Event;
    for (const [key, value] of isMap ? record : Object.entries(record))
      this.set(String(key), value);
    if (tag !== undefined) this.tag = tag;
    if (time !== undefined) this.time = time;
    if (timeNs !== undefined) this.timeNs = timeNs;
  }

  // The next four are most of a filter's cost, so their common case calls nothing.

  /** A field's value, or `undefined` if there is none. */
  get(key: string): Value | undefined {
    const own = this.own[key] as Value | undefined;
    if (own !== undefined) return own;
    return (this.changes ? undefined : this.call!.columns[key]?.[this.index]) ?? this.find(key);
  }

  /** A field's text. It throws if the field holds anything else. */
  string(key: string): string {
    const value = this.changes
      ? undefined
      : (this.own[key] ?? this.call!.columns[key]?.[this.index]);
    return typeof value === "string" ? value : (this.require(key, "string") as string);
  }

  /** A field's number. It throws if the field holds anything else, a `bigint` too. */
  number(key: string): number {
    const value = this.changes
      ? undefined
      : (this.own[key] ?? this.call!.columns[key]?.[this.index]);
    return typeof value === "number" ? value : (this.require(key, "number") as number);
  }

  /** Sets a field. One that exists keeps its place, and a new one comes last. `undefined` deletes. */
  set(key: string, value: unknown): this {
    if (
      typeof value !== "string" &&
      !(typeof value === "number" && value <= LARGEST && value >= -LARGEST)
    ) {
      this.changes ??= {};
      if (value === undefined) {
        this.delete(key);
        return this;
      }
    }
    this.own[key] = value;
    return this;
  }

  /** A field's integer of any size. It throws if the field holds anything else. */
  bigint(key: string): bigint {
    const value = this.get(key);
    return Number.isSafeInteger(value)
      ? BigInt(value as number)
      : (this.require(key, "bigint") as bigint);
  }

  has(key: string): boolean {
    return key in this.own || this.original(key) !== undefined;
  }

  /** Removes a field, and says whether there was one. */
  delete(key: string): boolean {
    const had = this.has(key);
    if (this.original(key) !== undefined)
      ((this.changes ??= {}).removed ??= new Set()).add(String(key));
    delete this.own[key];
    return had;
  }

  clear(): void {
    this.own = table();
    (this.changes ??= {}).isWhole = true;
  }

  keys(): string[] {
    return Object.keys(this.fields());
  }

  entries(): [string, Value][] {
    return Object.entries(this.toObject());
  }

  [Symbol.iterator](): Iterator<[string, Value]> {
    return this.entries().values();
  }

  /** The record as a plain object. */
  toObject(): Fields {
    const fields = this.fields();
    for (const key of Object.keys(fields)) {
      if (typeof fields[key] === "object") this.set(key, fields[key]);
    }
    return fields;
  }

  toJSON(): Fields {
    return this.fields();
  }

  /** An event with the same tag, time and fields, that shares nothing with this one. */
  copy(): Event {
    return new Event(clone(this.fields()) as Fields, this.label());
  }

  /** In an output: this event will never be taken, and becomes a dead letter. */
  refuse(reason: string): void {
    (this.changes ??= {}).refusal = String(reason);
  }

  /** What it is routed by: at most 1,024 bytes, with no control characters. */
  get tag(): string {
    return this.changes?.tag ?? this.call?.tag(this.index) ?? "";
  }

  set tag(tag: string) {
    const isLong = () => tag.length > 256 && new TextEncoder().encode(tag).length > 1024;
    if (typeof tag !== "string" || /\p{Cc}/u.test(tag) || isLong()) {
      throw new RangeError("a tag is text of at most 1,024 bytes, with no control characters");
    }
    (this.changes ??= {}).tag = tag;
  }

  /** When it happened, in nanoseconds since 1970. */
  get timeNs(): bigint {
    return this.changes?.timeNs ?? this.call?.time(this.index) ?? BigInt(Date.now()) * 1_000_000n;
  }

  set timeNs(timeNs: bigint) {
    if (typeof timeNs !== "bigint" || timeNs < 0n || timeNs >= 2n ** 32n * 1_000_000_000n) {
      throw new RangeError("a time is a bigint of nanoseconds between 1970 and 2106");
    }
    (this.changes ??= {}).timeNs = timeNs;
  }

  /** When it happened, to the millisecond. */
  get time(): Date {
    return new Date(Number(this.timeNs / 1_000_000n));
  }

  set time(time: Date) {
    if (!(time instanceof Date) || Number.isNaN(time.getTime()))
      throw new RangeError("a time is a valid Date");
    this.timeNs = BigInt(time.getTime()) * 1_000_000n;
  }

  private require(key: string, type: string): Value {
    const value = this.get(key);
    if (value === undefined) throw new TypeError(`the event has no field \`${key}\``);
    if (typeof value !== type)
      throw new TypeError(`\`${key}\` is ${describe(value)}, not a ${type}`);
    return value;
  }

  private original(key: string): Value | undefined {
    const isGone = this.changes?.isWhole || this.changes?.removed?.has(String(key));
    return isGone ? undefined : this.call?.find(this.index, String(key));
  }

  private find(key: string): Value | undefined {
    const value = this.original(key);
    if (typeof value === "object" && value !== null) this.set(key, value);
    return value;
  }

  private fields(): Fields {
    const original = this.changes?.isWhole ? undefined : this.call?.record(this.index);
    if (!this.changes?.removed) return { ...original, ...(this.own as Fields) };
    const kept = { ...original };
    for (const key of this.changes.removed) delete kept[key];
    return { ...kept, ...(this.own as Fields) };
  }

  /** Its tag and time, if it has been given them or came with them. */
  private label(): Label {
    const { tag, timeNs } = this.call ? this : (this.changes ?? {});
    return { tag, timeNs };
  }

  /** @internal Only the event being filtered can be sent as edits. */
  result(isFiltered: boolean): Result {
    const changes = this.changes ?? {};
    if (changes.refusal !== undefined)
      throw new TypeError("refuse() is for outputs: a filter throws weir.Reject");
    const { tag, timeNs } = isFiltered ? changes : this.label();
    const time = timeNs?.toString();
    if (!isFiltered || changes.isWhole) return { tag, time, record: freeze(this.fields()) };
    if (!changes.removed) return { tag, time, set: freeze(this.own) };
    return { tag, time, remove: [...changes.removed], set: freeze(this.own) };
  }
}
