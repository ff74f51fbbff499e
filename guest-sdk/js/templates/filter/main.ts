// Drops health checks, and adds a class to every other request's status.

import * as weir from "weir";

export default weir.filter({
  stateless: true,
  filter(event) {
    if (event.get("path") === "/healthz") return null;
    return event.set("status_class", `${Math.floor(event.number("status") / 100)}xx`);
  },
});
