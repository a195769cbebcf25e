-- The broker has refused the final report, or the stop's answer, so a receipt that went with it proves nothing.
ALTER TABLE outbox_cursors ADD COLUMN refused boolean NOT NULL DEFAULT FALSE;
ALTER TABLE stops ADD COLUMN refused boolean NOT NULL DEFAULT FALSE;

-- Receivers of webhooks that have asked to be left alone.
CREATE TABLE webhook_pauses (
    webhook    text PRIMARY KEY,
    url_digest text NOT NULL,                   -- another URL under the same name has not asked
    ends_at    bigint                           -- null if the receiver is gone for good
);
