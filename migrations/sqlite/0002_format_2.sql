-- The PostgreSQL migration of the same name explains these changes. The two differ only in dialect.

ALTER TABLE plans ADD body_format integer NOT NULL DEFAULT 1;

-- A stop whose target has already passed waits for the next graph on one of these nodes.
ALTER TABLE stops ADD COLUMN awaits_chain_until integer;
CREATE TABLE stop_nodes (
    target     text NOT NULL,
    task_uuid  text NOT NULL,
    uid        text NOT NULL,
    respond_to text NOT NULL,
    PRIMARY KEY (target, task_uuid, uid),
    FOREIGN KEY (target, task_uuid) REFERENCES stops ON DELETE CASCADE
);

ALTER TABLE deployments ADD holds text;
ALTER TABLE deployments ADD set_aside text;
ALTER TABLE deployments ADD unfit_owners text;  -- if only these owners are known to be unable, others take it up
ALTER TABLE deployments ADD is_behind boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD abandoned boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD retention integer;
ALTER TABLE deployments ADD waiting_node text;
ALTER TABLE deployments ADD waiting_kind text;

DROP INDEX deployments_by_request;
CREATE UNIQUE INDEX deployments_by_request ON deployments (task_uuid, simulated) WHERE origin <> 'run';

ALTER TABLE nodes ADD running_on integer;
ALTER TABLE nodes ADD running_as text;

ALTER TABLE commands ADD hold text;
ALTER TABLE commands ADD key text;
CREATE UNIQUE INDEX commands_by_key ON commands (deployment_id, key) WHERE key IS NOT NULL;

DROP INDEX claims_by_node;
CREATE INDEX claims_by_node ON claims (uid, address, arrival);

CREATE TABLE new_strays (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    uid           text NOT NULL,
    record        text NOT NULL,
    PRIMARY KEY (deployment_id, number, uid)
);
INSERT INTO new_strays SELECT * FROM strays;
DROP TABLE strays;
ALTER TABLE new_strays RENAME TO strays;

CREATE TABLE blobs (
    digest text PRIMARY KEY,
    uses   integer NOT NULL
);

CREATE TABLE blob_pieces (
    digest text NOT NULL,
    number integer NOT NULL,
    body   blob NOT NULL,
    PRIMARY KEY (digest, number)
);

CREATE TABLE blob_uses (
    deployment_id blob NOT NULL,
    digest        text NOT NULL,
    PRIMARY KEY (digest, deployment_id)
);

-- The keys that encrypt plans, journals, output and files, each wrapped by a master key that is not in the database.
CREATE TABLE data_keys (
    owner   text PRIMARY KEY,                   -- a deployment's id, or `shared` for files and parked messages
    master  text NOT NULL,
    wrapped blob NOT NULL
);



ALTER TABLE deployments ADD rehearsal text;
ALTER TABLE deployments ADD submitter text;
ALTER TABLE deployments ADD labels text;
ALTER TABLE deployments ADD overrides text;
ALTER TABLE deployments ADD rollback_of blob;
ALTER TABLE deployments ADD search text;
ALTER TABLE deployments ADD stage text;
ALTER TABLE deployments ADD is_killing boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD waits text;
ALTER TABLE deployments ADD is_wait_told boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD stands_back boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD room_seen integer;
CREATE INDEX deployments_by_rollback ON deployments (rollback_of) WHERE rollback_of IS NOT NULL;

ALTER TABLE nodes ADD changed integer;
ALTER TABLE nodes ADD failed_task text;
ALTER TABLE nodes ADD failed_at integer;

ALTER TABLE audit ADD key text;

CREATE TABLE delegates (
    deployment_id blob NOT NULL,
    uid           text NOT NULL,
    PRIMARY KEY (deployment_id, uid)
);
CREATE INDEX delegates_by_uid ON delegates (uid);

CREATE TABLE hosts (
    uid           text PRIMARY KEY,
    deployment_id blob NOT NULL,
    state         text,
    ended_at      integer,
    actor         text,
    ready_in      blob,
    ready_at      integer,
    labels        text,
    busy_in       blob,
    broken_in     blob,
    down_since    integer
);
CREATE INDEX hosts_down ON hosts (uid) WHERE busy_in IS NOT NULL OR broken_in IS NOT NULL;

INSERT INTO hosts (uid, deployment_id, state, ended_at, actor, ready_in, ready_at)
SELECT uid, id, state, ended_at,
    (SELECT min(actor) FROM audit WHERE audit.deployment_id = id AND audit.uid IS NULL),
    CASE WHEN state = 'ready' THEN id END, CASE WHEN state = 'ready' THEN ended_at END
FROM (
    SELECT uid, id, nodes.state, ended_at, row_number() OVER (PARTITION BY uid ORDER BY ended_at DESC) AS place
    FROM nodes JOIN deployments ON id = deployment_id
    WHERE NOT simulated AND began_at IS NOT NULL AND ended_at IS NOT NULL
) visits WHERE place = 1;

CREATE TABLE applicants (
    deployment_id blob PRIMARY KEY,
    body          text NOT NULL
);

CREATE TABLE room_changes (
    id            integer PRIMARY KEY,
    deployment_id blob,
    count         integer NOT NULL
);
INSERT INTO room_changes (id, count) VALUES (0, 0);

CREATE TABLE guard_actions (
    id       integer PRIMARY KEY AUTOINCREMENT,
    guard    text NOT NULL,
    kind     text NOT NULL,
    actor    text NOT NULL,
    reason   text,
    key      text UNIQUE,
    given_at integer NOT NULL
);

CREATE TABLE notifications (
    id            integer PRIMARY KEY AUTOINCREMENT,
    deployment_id blob NOT NULL,
    webhook       text NOT NULL,
    occasion      text NOT NULL,
    uid           text,
    snapshot      text NOT NULL,
    created_at    integer NOT NULL,
    due_at        integer,
    tries         integer NOT NULL DEFAULT 0,
    error         text
);
CREATE INDEX notifications_in_line ON notifications (webhook, deployment_id, id);
