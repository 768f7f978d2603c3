// Loaded into the `everything` server, which says nothing of a cancellation and listens everywhere.

const { Server } = require("node:net");

const { abort } = AbortController.prototype;
AbortController.prototype.abort = function (reason) {
  if (new Error().stack.includes("_oncancel")) console.error("a call was cancelled");
  return abort.call(this, reason);
};

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  const tell = () => console.error(`listening on 127.0.0.1:${this.address().port},`);
  return listen.call(this, 0, "127.0.0.1", tell);
};
