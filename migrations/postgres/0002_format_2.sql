-- Format 2. A daemon of the release before keeps running beside it, so this only adds.

-- plans.format is the deployment's least reader: no daemon adopts one whose number is above its own. It rises in the
-- first commit that an older drover would misread. The format of the plan's own body is this.
ALTER TABLE plans ADD body_format bigint NOT NULL DEFAULT 1;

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

ALTER TABLE deployments ADD is_check boolean NOT NULL DEFAULT FALSE; -- it is a playbook in check mode
