"""What drivers must see of PostgreSQL and MariaDB, both of the real ones and of the decoys.

Usage: sql_talk.py HOST POSTGRES_PORT MYSQL_PORT
"""

import asyncio
import datetime
import sys

import asyncpg
import psycopg
import pymysql
from pymysql.constants.CLIENT import MULTI_STATEMENTS

HOST, POSTGRES, MYSQL = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
TIME = datetime.datetime.fromisoformat("2025-01-15 10:00:00")
TABLE = "CREATE TABLE t (id int, name text, made_at timestamp)"
INSERT = f"INSERT INTO t VALUES (1, 'demo', '{TIME}')"
SELECT = "SELECT id, name AS title, made_at FROM t WHERE id = "
ROW = (1, "demo", TIME)
DELETE = "DELETE FROM t WHERE id = 2"


def refusal(run, *arguments):
    try:
        run(*arguments)
    except psycopg.Error as error:
        return error.sqlstate
    except pymysql.Error as error:
        return error.args[0]
    return None


def with_psycopg():
    def connect(**options):
        return psycopg.connect(
            host=HOST, port=POSTGRES, user="postgres", autocommit=True, **options
        )

    db = connect()
    db.execute(TABLE)
    assert db.execute(INSERT).rowcount == 1
    for binary in (False, True):
        cursor = db.execute(SELECT + "%s", [1], binary=binary)
        assert [column.name for column in cursor.description] == ["id", "title", "made_at"]
        assert cursor.fetchall() == [ROW]
    assert refusal(db.execute, "SELECT 'a") == "42601"
    assert refusal(db.execute, "SELECT %s; SELECT 1", [1]) == "42601"
    for write in (DELETE, f"WITH a AS ({DELETE}) SELECT 1", f"EXPLAIN ANALYZE {DELETE}"):
        db.execute("BEGIN READ ONLY")
        assert refusal(db.execute, write) == "25006", write
        db.execute("ROLLBACK")
        assert refusal(db.execute, write) is None, write
    db.execute("BEGIN READ ONLY")
    assert refusal(db.execute, f"SELECT 1; COMMIT; {DELETE}; COMMIT") is None
    held = connect(options="-c default_transaction_read_only=on")
    assert refusal(held.execute, f"SELECT 1; COMMIT; {DELETE}; COMMIT") == "25006"


async def with_asyncpg():
    db = await asyncpg.connect(host=HOST, port=POSTGRES, user="postgres")
    assert tuple(await db.fetchrow(SELECT + "$1 AND name = $2 LIMIT $3", 1, "demo", 5)) == ROW
    await db.close()


def with_pymysql():
    def connect(**options):
        cursor = pymysql.connect(host=HOST, port=MYSQL, user="root", **options).cursor()
        cursor.execute("CREATE DATABASE IF NOT EXISTS demo")
        cursor.execute("USE demo")
        return cursor

    db = connect()
    db.execute(TABLE)
    assert db.execute(INSERT) == 1
    db.execute(SELECT + "%s", [1])
    assert [column[0] for column in db.description] == ["id", "title", "made_at"]
    assert db.fetchall() == (ROW,)
    assert refusal(db.execute, "SELECT 'a") == 1064
    assert refusal(db.execute, f"SELECT 1; {DELETE}") == 1064
    db.execute("COMMIT")
    db.execute("START TRANSACTION READ ONLY")
    assert refusal(db.execute, DELETE) == 1792
    several = connect(client_flag=MULTI_STATEMENTS)
    several.execute(f"SELECT 1; {DELETE}")
    assert several.nextset()


with_psycopg()
asyncio.run(with_asyncpg())
with_pymysql()
