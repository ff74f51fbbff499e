// Sends numbered events with both of Node's libraries, in each mode: HOST PORT COUNT SHARED_KEY.

const { promisify } = require("node:util");
const { FluentClient } = require("@fluent-org/logger");
const { createFluentSender } = require("fluent-logger");

const [host, port, count, sharedKey] = process.argv.slice(2);
const security = { clientHostname: "node", sharedKey, username: "app", password: "word" };
const time = new Date(1772600767500);
const records = Array.from({ length: Number(count) }, (_, n) => ({
  n,
  text: "café",
  more: [1.5, null, { ok: true }],
}));

async function main() {
  for (const eventMode of ["Message", "Forward", "PackedForward", "CompressedPackedForward"]) {
    const client = new FluentClient("app", {
      socket: { host, port: Number(port) },
      ack: { ackTimeout: 90000 },
      milliseconds: true,
      eventMode,
      security,
    });
    await Promise.all(records.map((record) => client.emit(`nanos-${eventMode}`, record, time)));
    await client.shutdown();
  }
  for (const eventMode of ["Message", "PackedForward", "CompressedPackedForward"]) {
    const options = { host, port: Number(port), requireAckResponse: true, eventMode, security };
    const sender = createFluentSender("app", { ...options, flushInterval: 1, timeout: 90000 });
    const emit = promisify((record, done) =>
      sender.emit(`seconds-${eventMode}`, record, 1772600767, done),
    );
    for (const record of records) await emit(record);
  }
  process.exit(0);
}

// The libraries try again for ever.
setTimeout(() => process.exit(1), 90000);
main();
