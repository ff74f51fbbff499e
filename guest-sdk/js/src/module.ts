// The functions that say what a module is. Their result is its default export.

import type { Event } from "./event.ts";
import type { Options } from "./options.ts";

/** Thrown in a filter: the event becomes a dead letter with this reason, as it was before. */
export class Reject extends Error {}

/** Thrown in an output: weir offers all the events again, `after` that many milliseconds or its own delay. */
export class Retry extends Error {
  constructor(
    reason: string,
    readonly after?: number,
  ) {
    super(reason);
  }
}

/** An event, a plain object for its record, any number of those, or nothing. */
export type Results =
  Event | Record<string, unknown> | Iterable<Event | Record<string, unknown>> | null;

export interface Common<Config> {
  options?: Options<Config>;
  /** Called once on each instance. It may throw a `ConfigError`. */
  start?(config: Config): void;
  /** Called at a clean stop. */
  shutdown?(config: Config): void;
}

export interface Filter<Config> extends Common<Config> {
  /** No call depends on an earlier one, so weir may run several instances. */
  stateless?: boolean;
  /** Returns what goes on in the event's place, or `null` to drop it. */
  filter(event: Event, config: Config): Results;
  /** The milliseconds between ticks. */
  tickInterval?: number | ((config: Config) => number | undefined);
  /** Emits events as time passes. `last` means that no more input will come. */
  tick?(last: boolean, config: Config): Results | undefined;
}

export interface Output<Config> extends Common<Config> {
  /** When it returns, the events that it did not `refuse` are delivered. If it throws, none is. */
  deliver(events: Event[], config: Config): undefined;
}

/** What a source's poll found. */
export interface Polled<Position> {
  events?: Iterable<Event>;
  /** Any JSON value. It is committed with the events, and given to later polls. */
  position?: Position;
  /** The milliseconds until the next poll: 1,000 by default. */
  delay?: number;
}

export interface Source<Config, Position> extends Common<Config> {
  poll(position: Position | undefined, config: Config): Polled<Position>;
}

export function filter<Config>(module: Filter<Config> | Filter<Config>["filter"]): Filter<Config> {
  return typeof module === "function" ? { filter: module } : module;
}

export function output<Config>(module: Output<Config> | Output<Config>["deliver"]): Output<Config> {
  return typeof module === "function" ? { deliver: module } : module;
}

export function source<Config, Position>(
  module: Source<Config, Position> | Source<Config, Position>["poll"],
): Source<Config, Position> {
  return typeof module === "function" ? { poll: module } : module;
}
