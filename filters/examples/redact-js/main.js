// Drops health checks, hides the last octet of the client's address, and adds a status class.

import * as weir from "weir";

export default weir.filter({
  stateless: true,
  filter(event) {
    if (event.get("path") === "/healthz") return null;
    const address = event.string("remote_addr");
    const dot = address.lastIndexOf(".");
    if (dot < 0) throw new weir.Reject("remote_addr is not an IPv4 address");
    event.set("remote_addr", address.slice(0, dot) + ".0");
    return event.set("status_class", Math.floor(event.number("status") / 100) + "xx");
  },
});
