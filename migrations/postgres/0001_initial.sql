-- Times are microseconds since the Unix epoch. The views at the end show them as timestamps.
-- Tables that grow with tasks or nodes have no foreign keys, because checking one costs more than writing the row.

-- Leases are timed by this clock, so that daemons need not agree on the time.
CREATE VIEW clock AS SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint AS now;

-- A process that drives deployments: a daemon, or one `drover run`.
CREATE TABLE owners (
    id          uuid PRIMARY KEY,
    description text NOT NULL,
    lease_until bigint NOT NULL
);

CREATE TABLE deployments (
    arrival        bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    id             uuid PRIMARY KEY,
    task_uuid      text NOT NULL,
    respond_to     text,                      -- null if nobody receives its reports
    name           text NOT NULL,
    origin         text NOT NULL,             -- queue, http or run
    simulated      boolean NOT NULL,
    state          text NOT NULL,             -- waiting, running, paused, stopping, ready or error
    reason         text,                      -- why it is paused, is stopping or has failed
    progress       bigint NOT NULL DEFAULT 0,
    refusal        text,                      -- what was wrong with the request
    follows        uuid,                      -- the member before it in a list
    retry_of       uuid,
    waiting_for    uuid,
    waiting_reason text,
    owner          uuid,
    epoch          bigint NOT NULL DEFAULT 1, -- rises with each new owner, and fences off the earlier ones
    position       bigint NOT NULL DEFAULT 0, -- how many commits its journal holds
    commands       bigint NOT NULL DEFAULT 0,
    settled        boolean NOT NULL DEFAULT FALSE, -- it has ended, and all its reports are sent
    accepted_at    bigint NOT NULL,
    began_at       bigint,
    ended_at       bigint
) WITH (fillfactor = 50);
CREATE UNIQUE INDEX deployments_by_request ON deployments (task_uuid) WHERE origin <> 'run';
CREATE INDEX deployments_by_retry ON deployments (retry_of) WHERE retry_of IS NOT NULL;
CREATE INDEX deployments_unsettled ON deployments (owner) WHERE NOT settled;

-- Bodies here, in the journal and in the outbox are compressed with LZ4. Plans and events are JSON inside.
CREATE TABLE plans (
    deployment_id uuid PRIMARY KEY,
    format        bigint NOT NULL,
    body          bytea NOT NULL
);

-- One row a commit. This is the truth; nodes, node_groups and attempts are written with it, for reading.
CREATE TABLE journal (
    deployment_id uuid NOT NULL,
    position      bigint NOT NULL,
    format        bigint NOT NULL,
    decided_at    bigint NOT NULL,
    body          bytea NOT NULL,
    PRIMARY KEY (deployment_id, position)
);

CREATE TABLE nodes (
    deployment_id   uuid NOT NULL,
    uid             text COLLATE "C" NOT NULL, -- compared several times for every task
    ordinal         bigint NOT NULL,          -- its place in the plan
    address         text NOT NULL,
    state           text NOT NULL,            -- pending, running, ready, error or stopped
    task            text,                     -- the task that it is running
    task_started_at bigint,
    tasks_ended     bigint NOT NULL,
    tasks_total     bigint NOT NULL,
    charged         boolean NOT NULL,         -- it counts against its groups' budgets
    cause           text,
    position        bigint NOT NULL,          -- the commit that last changed this row
    PRIMARY KEY (deployment_id, uid)
) WITH (fillfactor = 50);
CREATE INDEX nodes_by_uid ON nodes (uid);

CREATE TABLE node_groups (
    deployment_id uuid NOT NULL,
    ordinal       bigint NOT NULL,
    name          text NOT NULL,
    members       text NOT NULL,              -- a JSON list of nodes.ordinal
    budget        bigint,
    spent         bigint NOT NULL,
    PRIMARY KEY (deployment_id, ordinal)
);

-- A row for each attempt that has ended, and for each task that ended at another moment than an attempt.
CREATE TABLE attempts (
    deployment_id uuid NOT NULL,
    position      bigint NOT NULL,
    ordinal       bigint NOT NULL,            -- its place in that commit
    node          bigint,                     -- nodes.ordinal, or null for a sync point
    task_index    bigint NOT NULL,
    task          text NOT NULL,
    number        bigint,                     -- counts the deployment's attempts; null if this row is none
    started_at    bigint NOT NULL,
    ended_at      bigint NOT NULL,
    verdict       text,
    exit_status   bigint,
    task_status   text,                       -- set if the task ended here
    cause         text
);
-- Each index costs more than the row, so one serves to read by time and by node. A commit writes to few of its pages.
CREATE INDEX attempts_by_stretch ON attempts (deployment_id, (position / 32), node);

-- What an attempt printed, if anything: its head and tail, if it was long.
CREATE TABLE outputs (
    deployment_id uuid NOT NULL,
    number        bigint NOT NULL,
    output        text NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

-- Stops, kills, pauses and resumes. A commit fails unless it has taken all of them into account.
CREATE TABLE commands (
    deployment_id uuid NOT NULL,
    number        bigint NOT NULL,
    kind          text NOT NULL,
    actor         text NOT NULL,
    reason        text,
    given_at      bigint NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

-- Who submitted or retried a deployment, or released a node from it. With commands, this is the audit trail.
CREATE TABLE audit (
    deployment_id uuid NOT NULL,
    uid           text,                       -- the node, for a release
    kind          text NOT NULL,
    actor         text NOT NULL,
    reason        text,
    given_at      bigint NOT NULL
);
CREATE INDEX audit_by_deployment ON audit (deployment_id);
CREATE INDEX audit_by_node ON audit (uid) WHERE uid IS NOT NULL;

-- Stop requests from the queue. Each awaits its answer here, and holds for a target that has yet to arrive.
CREATE TABLE stops (
    target      text NOT NULL,
    task_uuid   text NOT NULL,
    respond_to  text NOT NULL,
    received_at bigint NOT NULL,
    owner       uuid,
    answered    boolean NOT NULL DEFAULT FALSE,
    PRIMARY KEY (target, task_uuid)
);
CREATE INDEX stops_unanswered ON stops (owner) WHERE NOT answered;

-- The nodes that unfinished deployments want or hold.
CREATE TABLE claims (
    deployment_id uuid NOT NULL,
    uid           text NOT NULL,
    address       text NOT NULL,
    arrival       bigint NOT NULL,
    held          boolean NOT NULL DEFAULT FALSE,
    PRIMARY KEY (deployment_id, uid)
);
CREATE INDEX claims_by_node ON claims (uid, address);
CREATE UNIQUE INDEX claims_one_holder ON claims (uid, address) WHERE held;

-- Attempts whose command could not be confirmed dead. The node's claim outlasts the deployment while one remains.
CREATE TABLE strays (
    deployment_id uuid NOT NULL,
    number        bigint NOT NULL,
    uid           text NOT NULL,
    record        text NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

-- Parts of reports that the broker has not confirmed.
CREATE TABLE outbox (
    deployment_id uuid NOT NULL,
    number        bigint NOT NULL,
    kind          text NOT NULL,
    progress      bigint NOT NULL,
    size          bigint NOT NULL,            -- before compression
    body          bytea NOT NULL,
    created_at    bigint NOT NULL,
    PRIMARY KEY (deployment_id, number)
);

-- Report `sent + 1` is the parts after sent_through, up to sealed_through. Fixing that before it is published
-- makes a repeat the same report.
CREATE TABLE outbox_cursors (
    deployment_id  uuid PRIMARY KEY,
    sent           bigint NOT NULL DEFAULT 0,
    sent_through   bigint NOT NULL DEFAULT 0,
    sealed_through bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- Messages that nobody could be answered for.
CREATE TABLE parked (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue       text NOT NULL,
    cause       text NOT NULL,
    body        bytea NOT NULL,               -- as it arrived
    received_at bigint NOT NULL
);

-- Things that happen once in the life of a database.
CREATE TABLE milestones (
    name       text PRIMARY KEY,
    reached_at bigint NOT NULL
);

ALTER TABLE plans ALTER body SET STORAGE EXTERNAL;
ALTER TABLE journal ALTER body SET STORAGE EXTERNAL;
ALTER TABLE outbox ALTER body SET STORAGE EXTERNAL;

CREATE VIEW node_states AS
SELECT d.id AS deployment_id, d.task_uuid, n.uid, n.state, n.task,
       to_timestamp(n.task_started_at / 1e6) AS task_started_at, n.tasks_ended, n.tasks_total, n.cause
FROM nodes n JOIN deployments d ON d.id = n.deployment_id;

CREATE VIEW task_states AS
SELECT a.deployment_id, n.uid, a.task, a.task_status AS state, to_timestamp(a.ended_at / 1e6) AS since, a.cause
FROM attempts a LEFT JOIN nodes n ON n.deployment_id = a.deployment_id AND n.ordinal = a.node
WHERE a.task_status IS NOT NULL
UNION ALL
SELECT deployment_id, uid, task, 'running', to_timestamp(task_started_at / 1e6), NULL FROM nodes WHERE task IS NOT NULL;
