-- Format 3. A daemon of the release before keeps running beside it, so this only adds.

-- Two deployments never have one machine at once, whatever they call it. Local hosts go by their names.
ALTER TABLE claims ADD machine TEXT GENERATED ALWAYS AS (CASE WHEN address = 'local' THEN 'local ' || uid ELSE address END) VIRTUAL;
CREATE INDEX claims_by_machine ON claims (machine, deployment_id);
CREATE INDEX claims_taken ON claims (machine) WHERE held OR arrival = 0;

ALTER TABLE deployments ADD work TEXT;          -- the same for all deployments of one playbook, and for all graphs
ALTER TABLE deployments ADD is_repair BOOLEAN NOT NULL DEFAULT FALSE;   -- it mends a host whatever has broken it
ALTER TABLE deployments ADD only_looks BOOLEAN NOT NULL DEFAULT FALSE;  -- it is a check or harmless, and claims nothing
ALTER TABLE deployments ADD has_yielded BOOLEAN NOT NULL DEFAULT FALSE; -- it has begun, and lets others have its nodes
ALTER TABLE deployments ADD standing TEXT;      -- why it does not take the nodes for which it has a place in line, as JSON
ALTER TABLE deployments ADD first_arrival INTEGER; -- of a retry: that of the first run, or 0 if that was a rollback
ALTER TABLE deployments ADD has_passed BLOB;    -- an earlier one of the same work, which it has passed to mend a host

ALTER TABLE nodes ADD worked_at INTEGER;         -- when its last task began, or 0 if nothing has worked on it
ALTER TABLE nodes ADD owed_handlers TEXT;       -- a JSON list

ALTER TABLE hosts ADD broken_by TEXT;           -- deployments.work of the one that broke it first
ALTER TABLE hosts ADD failed_task TEXT;         -- the one in which it was last broken
ALTER TABLE hosts ADD owed_handlers TEXT;       -- a JSON list of those that were notified and never ran
ALTER TABLE hosts ADD owed_by TEXT;             -- deployments.work of the one that notified them

-- Each label of a host, by itself. It outranks hosts.labels, which only earlier releases write.
CREATE TABLE host_labels (
    uid           TEXT NOT NULL,
    key           TEXT NOT NULL,
    value         TEXT,                         -- null once a rollback has taken the first value back
    deployment_id BLOB NOT NULL,                -- the one that has set it
    earlier_value TEXT,                         -- what a rollback of that one restores
    earlier_in    BLOB,
    PRIMARY KEY (uid, key)
);

-- Each daemon's guards and its inventory's addresses, so that a process which lacks them obeys them all the same.
CREATE TABLE guard_sets (
    owner       BLOB PRIMARY KEY,
    started_at  INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    body        BLOB NOT NULL                  -- JSON, compressed with LZ4
);

-- The broker has refused the final report, or the stop's answer, so a receipt that went with it proves nothing.
ALTER TABLE outbox_cursors ADD COLUMN refused boolean NOT NULL DEFAULT FALSE;
ALTER TABLE stops ADD COLUMN refused boolean NOT NULL DEFAULT FALSE;

-- Receivers of webhooks that have asked to be left alone.
CREATE TABLE webhook_pauses (
    webhook    text PRIMARY KEY,
    url_digest text NOT NULL,                   -- another URL under the same name has not asked
    ends_at    bigint                           -- null if the receiver is gone for good
);

-- What a playbook's task says is encrypted, like what it prints. The columns cause, reason, holds and snapshot then keep
-- only drover's own words, for the views and for those who lack the key.
ALTER TABLE attempts ADD sealed_cause text;
ALTER TABLE nodes ADD sealed_cause text;
ALTER TABLE deployments ADD sealed_reasons text;   -- its reason and its holds, as JSON
ALTER TABLE notifications ADD sealed_reasons text;

-- Nothing that its tasks printed or were given is in clear, and its files are named by keyed digests.
ALTER TABLE deployments ADD is_sealed boolean NOT NULL DEFAULT FALSE;

-- What may be killing the processes that take it up.
ALTER TABLE deployments ADD deaths INTEGER NOT NULL DEFAULT 0;  -- of its owners, in a row and with no progress between
CREATE TABLE redeliveries (
    digest text NOT NULL,                       -- of a message that is neither stored nor parked yet
    owner  BLOB NOT NULL,                       -- a daemon that has begun to read it
    PRIMARY KEY (digest, owner)
);

ALTER TABLE owners ADD renewed_at INTEGER;       -- in the future only if the clock has been set back since

-- The last commit of which a playbook's callback plugins have heard.
CREATE TABLE callback_cursors (
    deployment_id BLOB PRIMARY KEY,
    position      INTEGER NOT NULL
);

ALTER TABLE deployments ADD job text;           -- as PROJECT/NAME
ALTER TABLE deployments ADD due_at INTEGER;      -- the time of the schedule for which it was started
CREATE INDEX deployments_by_job ON deployments (job, arrival) WHERE job IS NOT NULL;

-- Every action. It outlives deployments, and nothing but its own retention takes from it.
CREATE TABLE audit_trail (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    given_at      INTEGER NOT NULL,
    kind          text NOT NULL,
    actor         text NOT NULL,
    aliases       text,                         -- a JSON list of what else the actor is known as
    reason        text,
    deployment_id BLOB,
    subject       text                          -- the deployment's name, a node, a guard, a job or a webhook
);
CREATE INDEX audit_trail_by_time ON audit_trail (given_at);
CREATE INDEX audit_trail_by_deployment ON audit_trail (deployment_id) WHERE deployment_id IS NOT NULL;

INSERT INTO audit_trail (given_at, kind, actor, reason, deployment_id, subject)
SELECT given_at, kind, actor, reason, deployment_id, subject FROM (
    SELECT given_at, kind, actor, audit.reason, deployment_id, COALESCE(uid, name) AS subject
    FROM audit LEFT JOIN deployments ON id = deployment_id
    UNION ALL SELECT given_at, kind, actor, commands.reason, deployment_id, name
    FROM commands LEFT JOIN deployments ON id = deployment_id
    UNION ALL SELECT given_at, kind, actor, reason, NULL, guard FROM guard_actions
) earlier ORDER BY given_at;

CREATE TABLE schedules (
    job           text NOT NULL,
    simulated     boolean NOT NULL,
    definition    text NOT NULL,
    settled_until INTEGER NOT NULL,              -- each due time up to this has been started or skipped
    paused_by     text,
    skipped       text,                         -- why the last due time has started nothing
    PRIMARY KEY (job, simulated)
);

-- Each job's last check of a host, and each playbook's last real run that has ended it ready.
CREATE TABLE checks (
    uid           text NOT NULL,
    job           text NOT NULL,
    work          text NOT NULL,
    deployment_id BLOB NOT NULL,
    changed       INTEGER NOT NULL,              -- how many tasks would change something
    ended_at      INTEGER NOT NULL,
    PRIMARY KEY (uid, job)
);
CREATE TABLE good_runs (
    uid           text NOT NULL,
    work          text NOT NULL,
    deployment_id BLOB NOT NULL,
    ended_at      INTEGER NOT NULL,
    PRIMARY KEY (uid, work)
);

-- The hosts that a guard has only because its pattern matches them in a deployment's own inventory.
CREATE TABLE guard_members (
    deployment_id BLOB NOT NULL,
    guard         text NOT NULL,
    uid           text NOT NULL,
    zone          text NOT NULL,
    PRIMARY KEY (deployment_id, guard, uid)
);
CREATE INDEX guard_members_by_host ON guard_members (uid);

-- The last good reading of a script or a plugin, with only the variables that guards need.
CREATE TABLE inventory_readings (
    source  text PRIMARY KEY,
    read_at INTEGER NOT NULL,
    body    BLOB  NOT NULL                     -- JSON, compressed with LZ4
);

-- Null until the stop has stopped something, and then false. True if the next graph of its chain has yet to come, and is to
-- be stopped even after the answer.
ALTER TABLE stops ADD COLUMN outlasts_answer boolean;
CREATE INDEX stops_by_uuid ON stops (task_uuid);

-- Its list goes on even if its nodes fail, as after a check.
ALTER TABLE deployments ADD COLUMN may_fail boolean NOT NULL DEFAULT FALSE;

-- The engine's state after one commit, so that a replay need not begin at the first. Any row may be deleted.
CREATE TABLE engine_snapshots (
    deployment_id blob PRIMARY KEY,
    position      integer NOT NULL,
    checksum      text NOT NULL,                -- of the program that wrote it, and of the body
    body          blob NOT NULL
);
