-- Format 2. A daemon of the release before keeps running beside it, so this only adds.

-- plans.format is the deployment's least reader: no daemon adopts one whose number is above its own. It rises in the
-- first commit that an older drover would misread. The format of the plan's own body is this.
ALTER TABLE plans ADD body_format bigint NOT NULL DEFAULT 1;

-- A stop whose target has already passed waits for the next graph on one of these nodes.
ALTER TABLE stops ADD COLUMN awaits_chain_until bigint;
CREATE TABLE stop_nodes (
    target     text NOT NULL,
    task_uuid  text NOT NULL,
    uid        text COLLATE "C" NOT NULL,
    respond_to text NOT NULL,
    PRIMARY KEY (target, task_uuid, uid),
    FOREIGN KEY (target, task_uuid) REFERENCES stops ON DELETE CASCADE
);

ALTER TABLE deployments ADD holds text;         -- a JSON list of the reasons for which it is paused
ALTER TABLE deployments ADD set_aside text;     -- why nobody runs it, until it is resumed or abandoned
ALTER TABLE deployments ADD unfit_owners text;  -- if only these owners are known to be unable, others take it up
ALTER TABLE deployments ADD is_behind boolean NOT NULL DEFAULT FALSE; -- its nodes have got further than its journal
ALTER TABLE deployments ADD abandoned boolean NOT NULL DEFAULT FALSE; -- it was ended without its journal
ALTER TABLE deployments ADD retention bigint;   -- the least time for which it is kept once it has ended
ALTER TABLE deployments ADD waiting_node text;  -- the node for which it waits
ALTER TABLE deployments ADD waiting_kind text;  -- what waiting_for was doing then; a change is worth a new try

-- A rehearsal does not use up the name of the real request.
DROP INDEX deployments_by_request;
CREATE UNIQUE INDEX deployments_by_request ON deployments (task_uuid, simulated) WHERE origin <> 'run';

-- Where the running task's command is: nodes.ordinal or an auxiliary's place in the plan, and the user.
ALTER TABLE nodes ADD running_on bigint;
ALTER TABLE nodes ADD running_as text;

ALTER TABLE commands ADD hold text;             -- the one that a resume ends
ALTER TABLE commands ADD key text;              -- a command with a key that is stored already is a repeat
CREATE UNIQUE INDEX commands_by_key ON commands (deployment_id, key) WHERE key IS NOT NULL;

DROP INDEX claims_by_node;
CREATE INDEX claims_by_node ON claims (uid, address, arrival);

-- One attempt can leave commands on several nodes.
ALTER TABLE strays DROP CONSTRAINT strays_pkey, ADD PRIMARY KEY (deployment_id, number, uid);

-- Files, each stored once under the SHA-256 of its content, in pieces that are compressed with LZ4.
CREATE TABLE blobs (
    digest text PRIMARY KEY,
    uses   bigint NOT NULL                      -- how often it was ever wanted, so that expiry notices a new use
);

CREATE TABLE blob_pieces (
    digest text NOT NULL,
    number bigint NOT NULL,
    body   bytea NOT NULL,
    PRIMARY KEY (digest, number)
);
ALTER TABLE blob_pieces ALTER body SET STORAGE EXTERNAL;

CREATE TABLE blob_uses (
    deployment_id uuid NOT NULL,
    digest        text NOT NULL,
    PRIMARY KEY (digest, deployment_id)
);

-- The keys that encrypt plans, journals, output and files, each wrapped by a master key that is not in the database.
CREATE TABLE data_keys (
    owner   text PRIMARY KEY,                   -- a deployment's id, or `shared` for files and parked messages
    master  text NOT NULL,
    wrapped bytea NOT NULL
);


-- The terms on which a deployment was asked for, as far as anyone may read them.
ALTER TABLE deployments ADD rehearsal text;     -- simulation, check, noop_run or dry_run
ALTER TABLE deployments ADD submitter text;
ALTER TABLE deployments ADD labels text;        -- a JSON object
ALTER TABLE deployments ADD overrides text;     -- a JSON list of guards
ALTER TABLE deployments ADD rollback_of uuid;
ALTER TABLE deployments ADD search text;        -- its name and task_uuid in lower case, which SQLite cannot work out
ALTER TABLE deployments ADD stage text;         -- the play and the batch that began last, as JSON
ALTER TABLE deployments ADD is_killing boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD waits text;         -- a JSON list of the holds that are not in its journal
ALTER TABLE deployments ADD is_wait_told boolean NOT NULL DEFAULT FALSE; -- webhooks have heard of such a wait
ALTER TABLE deployments ADD stands_back boolean NOT NULL DEFAULT FALSE;  -- it is not due, and so has no claims
ALTER TABLE deployments ADD room_seen bigint;   -- room_changes.count when it last waited for a guard
CREATE INDEX deployments_by_rollback ON deployments (rollback_of) WHERE rollback_of IS NOT NULL;

ALTER TABLE nodes ADD changed bigint;           -- how many of a playbook's tasks have changed something
ALTER TABLE nodes ADD failed_task text;
ALTER TABLE nodes ADD failed_at bigint;

ALTER TABLE audit ADD key text;

-- The nodes on which a deployment has run commands for others.
CREATE TABLE delegates (
    deployment_id uuid NOT NULL,
    uid           text NOT NULL,
    PRIMARY KEY (deployment_id, uid)
);
CREATE INDEX delegates_by_uid ON delegates (uid);

-- One row for each host that a real deployment has had. It outlives the deployments.
CREATE TABLE hosts (
    uid           text PRIMARY KEY,
    deployment_id uuid NOT NULL,                -- the last in which it has ended, unless state is null
    state         text,
    ended_at      bigint,
    actor         text,
    ready_in      uuid,                         -- the last that has made it ready, harmless ones apart
    ready_at      bigint,
    labels        text,
    busy_in       uuid,                         -- the one that has room for it
    broken_in     uuid,                         -- the one that has left it down
    down_since    bigint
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

-- The units that wait for room, as JSON. The claims lock guards this and the granting of room.
CREATE TABLE applicants (
    deployment_id uuid PRIMARY KEY,
    body          text NOT NULL
);

-- Counts what may have made room, so that those who wait need not ask before.
CREATE TABLE room_changes (
    id            bigint PRIMARY KEY,
    deployment_id uuid,                         -- the last whose commit has counted
    count         bigint NOT NULL
);
INSERT INTO room_changes (id, count) VALUES (0, 0);

-- A guard is frozen if its last row here says so.
CREATE TABLE guard_actions (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    guard    text NOT NULL,
    kind     text NOT NULL,
    actor    text NOT NULL,
    reason   text,
    key      text UNIQUE,
    given_at bigint NOT NULL
);

-- What a webhook has not been told yet.
CREATE TABLE notifications (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    deployment_id uuid NOT NULL,
    webhook       text NOT NULL,
    occasion      text NOT NULL,
    uid           text,                         -- the node that has failed
    snapshot      text NOT NULL,                -- the fields of the API's deployment as they were then
    created_at    bigint NOT NULL,
    due_at        bigint,                       -- null once it is given up
    tries         bigint NOT NULL DEFAULT 0,
    error         text
);
CREATE INDEX notifications_in_line ON notifications (webhook, deployment_id, id);
