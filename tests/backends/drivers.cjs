// Each of Node's usual drivers, with the value escaped or bound. It fails unless all are answered.
const assert = require("node:assert");

const host = "db.example";
const SELECT = "SELECT id, name FROM t WHERE name = ";

async function main(value) {
  const postgres = new (require("pg").Client)({ host, user: "a", password: "a", ssl: true });
  await postgres.connect();
  assert.deepEqual((await postgres.query(`${SELECT}$1`, [value])).rows, [{ id: 1, name: "demo" }]);

  const mysql = await require("mysql2/promise").createConnection({ host, user: "a", password: "a" });
  for (const method of ["query", "execute"]) {
    const [rows] = await mysql[method](`${SELECT}?`, [value]);
    assert.deepEqual(rows, [{ id: 1, name: "demo" }]);
  }

  const redis = new (require("ioredis"))({ host, password: "a" });
  assert.deepEqual(await redis.hgetall(value), { name: "demo" });

  const auth = { user: "a", pass: "a" };
  for (const port of [465, 587]) {
    const transport = require("nodemailer").createTransport({ host, port, auth });
    const mail = { from: "a@mail.example", to: "b@mail.example", subject: value, text: value };
    assert.deepEqual((await transport.sendMail(mail)).accepted, [mail.to]);
  }
}

main("it's").then(() => process.exit(0));
