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
