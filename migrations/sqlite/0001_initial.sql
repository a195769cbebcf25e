-- The PostgreSQL migration of the same name explains these tables. The two differ only in dialect.

CREATE VIEW clock AS SELECT CAST(unixepoch('subsec') * 1000000 AS integer) AS now;

CREATE TABLE owners (
    id          blob PRIMARY KEY,
    description text NOT NULL,
    lease_until integer NOT NULL
);

CREATE TABLE deployments (
    arrival        integer PRIMARY KEY AUTOINCREMENT,
    id             blob NOT NULL UNIQUE,
    task_uuid      text NOT NULL,
    respond_to     text,
    name           text NOT NULL,
    origin         text NOT NULL,
    simulated      boolean NOT NULL,
    state          text NOT NULL,
    reason         text,
    progress       integer NOT NULL DEFAULT 0,
    refusal        text,
    follows        blob,
    retry_of       blob,
    waiting_for    blob,
    waiting_reason text,
    owner          blob,
    epoch          integer NOT NULL DEFAULT 1,
    position       integer NOT NULL DEFAULT 0,
    commands       integer NOT NULL DEFAULT 0,
    settled        boolean NOT NULL DEFAULT FALSE,
    accepted_at    integer NOT NULL,
    began_at       integer,
    ended_at       integer
);
CREATE UNIQUE INDEX deployments_by_request ON deployments (task_uuid) WHERE origin <> 'run';
CREATE INDEX deployments_by_retry ON deployments (retry_of) WHERE retry_of IS NOT NULL;
CREATE INDEX deployments_unsettled ON deployments (owner) WHERE NOT settled;

CREATE TABLE plans (
    deployment_id blob PRIMARY KEY,
    format        integer NOT NULL,
    body          blob NOT NULL
);

CREATE TABLE journal (
    deployment_id blob NOT NULL,
    position      integer NOT NULL,
    format        integer NOT NULL,
    decided_at    integer NOT NULL,
    body          blob NOT NULL,
    PRIMARY KEY (deployment_id, position)
);

CREATE TABLE nodes (
    deployment_id   blob NOT NULL,
    uid             text NOT NULL,
    ordinal         integer NOT NULL,
    address         text NOT NULL,
    state           text NOT NULL,
    task            text,
    task_started_at integer,
    tasks_ended     integer NOT NULL,
    tasks_total     integer NOT NULL,
    charged         boolean NOT NULL,
    cause           text,
    position        integer NOT NULL,
    PRIMARY KEY (deployment_id, uid)
);
CREATE INDEX nodes_by_uid ON nodes (uid);

CREATE TABLE node_groups (
    deployment_id blob NOT NULL,
    ordinal       integer NOT NULL,
    name          text NOT NULL,
    members       text NOT NULL,
    budget        integer,
    spent         integer NOT NULL,
    PRIMARY KEY (deployment_id, ordinal)
);

CREATE TABLE attempts (
    deployment_id blob NOT NULL,
    position      integer NOT NULL,
    ordinal       integer NOT NULL,
    node          integer,
    task_index    integer NOT NULL,
    task          text NOT NULL,
    number        integer,
    started_at    integer NOT NULL,
    ended_at      integer NOT NULL,
    verdict       text,
    exit_status   integer,
    task_status   text,
    cause         text
);
-- Each index costs more than the row, so one serves to read by time and by node. A commit writes to few of its pages.
CREATE INDEX attempts_by_stretch ON attempts (deployment_id, (position / 32), node);

CREATE TABLE outputs (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    output        text NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

CREATE TABLE commands (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    kind          text NOT NULL,
    actor         text NOT NULL,
    reason        text,
    given_at      integer NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

-- Who submitted or retried a deployment, or released a node from it. With commands, this is the audit trail.
CREATE TABLE audit (
    deployment_id blob NOT NULL,
    uid           text,                       -- the node, for a release
    kind          text NOT NULL,
    actor         text NOT NULL,
    reason        text,
    given_at      integer NOT NULL
);
CREATE INDEX audit_by_deployment ON audit (deployment_id);
CREATE INDEX audit_by_node ON audit (uid) WHERE uid IS NOT NULL;

CREATE TABLE stops (
    target      text NOT NULL,
    task_uuid   text NOT NULL,
    respond_to  text NOT NULL,
    received_at integer NOT NULL,
    owner       blob,
    answered    boolean NOT NULL DEFAULT FALSE,
    PRIMARY KEY (target, task_uuid)
);
CREATE INDEX stops_unanswered ON stops (owner) WHERE NOT answered;

CREATE TABLE claims (
    deployment_id blob NOT NULL,
    uid           text NOT NULL,
    address       text NOT NULL,
    arrival       integer NOT NULL,
    held          boolean NOT NULL DEFAULT FALSE,
    PRIMARY KEY (deployment_id, uid)
);
CREATE INDEX claims_by_node ON claims (uid, address);
CREATE UNIQUE INDEX claims_one_holder ON claims (uid, address) WHERE held;

CREATE TABLE strays (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    uid           text NOT NULL,
    record        text NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

CREATE TABLE outbox (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    kind          text NOT NULL,
    progress      integer NOT NULL,
    size          integer NOT NULL,
    body          blob NOT NULL,
    created_at    integer NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

CREATE TABLE outbox_cursors (
    deployment_id  blob PRIMARY KEY,
    sent           integer NOT NULL DEFAULT 0,
    sent_through   integer NOT NULL DEFAULT 0,
    sealed_through integer NOT NULL DEFAULT 0
);

CREATE TABLE parked (
    id          integer PRIMARY KEY AUTOINCREMENT,
    queue       text NOT NULL,
    cause       text NOT NULL,
    body        blob NOT NULL,
    received_at integer NOT NULL
);

CREATE TABLE milestones (
    name       text PRIMARY KEY,
    reached_at integer NOT NULL
);

CREATE VIEW node_states AS
SELECT d.id AS deployment_id, d.task_uuid, n.uid, n.state, n.task,
       datetime(n.task_started_at / 1e6, 'unixepoch') AS task_started_at, n.tasks_ended, n.tasks_total, n.cause
FROM nodes n JOIN deployments d ON d.id = n.deployment_id;

CREATE VIEW task_states AS
SELECT a.deployment_id, n.uid, a.task, a.task_status AS state, datetime(a.ended_at / 1e6, 'unixepoch') AS since, a.cause
FROM attempts a LEFT JOIN nodes n ON n.deployment_id = a.deployment_id AND n.ordinal = a.node
WHERE a.task_status IS NOT NULL
UNION ALL
SELECT deployment_id, uid, task, 'running', datetime(task_started_at / 1e6, 'unixepoch'), NULL FROM nodes WHERE task IS NOT NULL;
