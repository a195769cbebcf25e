// The parts of /openapi.json that the dashboard reads.

type NodeState = "pending" | "running" | "ready" | "error" | "stopped";
type Rehearsal = "simulation" | "check" | "noop_run" | "dry_run";
type Labels = Record<string, string>;

interface Page<T> {
  items: T[];
  next: number | null;
}

type Role = "viewer" | "launcher" | "approver" | "operator";

interface Caller {
  name: string;
  role: Role;
  grants: { role: Role; jobs: string[] | null }[];
}

interface SignInStart {
  url: string;
  state: string;
  verifier: string;
  nonce: string;
}

interface Session {
  issuer: string;
  token: string;
  expires_at: string;
  refresh_token: string | null;
}

interface Deployment {
  id: string;
  task_uuid: string;
  name: string;
  origin: "queue" | "http" | "run";
  rehearsal: Rehearsal | null;
  job: string | null;
  submitter: string | null;
  labels: Labels;
  overrides: string[];
  stage: Stage | null;
  killing: boolean;
  unowned: boolean;
  state: "waiting" | "running" | "paused" | "stopping" | "ready" | "error";
  reason: string | null;
  holds: Hold[];
  set_aside: string | null;
  progress: number;
  nodes: Record<NodeState, number>;
  changed_hosts: number;
  waiting_for: string | null;
  retry_of: string | null;
  rollback_of: string | null;
  accepted_at: string;
  began_at: string | null;
  ended_at: string | null;
}

interface Hold {
  name: string;
  kind:
    | "operator"
    | "canary"
    | "task"
    | "approval"
    | "soak"
    | "schedule"
    | "window"
    | "freeze"
    | "room"
    | "zone";
  reason: string;
  after_host: boolean;
  approval: Approval | null;
}

interface Approval {
  needed: number;
  approvers: string[];
  submitter: string | null;
  given: string[];
}

interface Stage {
  play: string;
  play_number: number;
  plays: number;
  batch: number;
  batches: number;
}

interface AuditEntry {
  kind: string;
  actor: string;
  reason: string | null;
  at: string;
}

interface TrailEntry extends AuditEntry {
  deployment: string | null;
  subject: string | null;
}

interface Overview extends Deployment {
  groups: Group[];
  actions: AuditEntry[];
  retries: string[];
  rollbacks: Pick<Deployment, "id" | "state">[];
}

interface Group {
  name: string;
  size: number;
  budget: number | null;
  spent: number;
}

interface Membership {
  name: string;
  members: string[];
}

interface DeployedNode {
  uid: string;
  address: string;
  state: NodeState;
  task: string | null;
  task_started_at: string | null;
  tasks_ended: number;
  tasks_total: number;
  charged: boolean;
  failed_task: string | null;
  failed_at: string | null;
  changed: number | null;
  cause: string | null;
  worked_at: string | null;
  owed_handlers: string[];
}

interface Changes {
  position: number;
  deployment: Overview;
  nodes: DeployedNode[];
}

interface Why {
  summary: string;
  chain: { node: string | null; task: string; state: string }[];
}

interface Task {
  name: string;
  state: string;
  started_at: string | null;
  ended_at: string | null;
  cause: string | null;
  message: string | null;
  attempts: Attempt[];
  outcome: Outcome | null;
  items: Outcome[];
  retried: number[];
  type: string | null;
}

interface Attempt {
  number: number;
  cause: string | null;
}

interface Output {
  text: string;
  complete: boolean;
}

interface TaskSpan {
  name: string;
  first_started_at: string;
  last_ended_at: string | null;
  running: number;
  passed: number;
  failed: number;
  rescued: number;
  ignored: number;
  changed: number;
  is_handler: boolean;
}

interface Outcome {
  name: string | null;
  place: string | null;
  is_handler: boolean;
  status: "skipped" | "ok" | "ignored" | "rescued" | "failed" | "unreachable";
  changed: boolean;
  item: string | null;
  message: string | null;
  delegate: string | null;
  diff: string | null;
  warnings: string[];
  attempts: number[];
  retried: number[];
}

interface Batch extends Stage {
  hosts: string[];
  tasks: TaskSpan[];
}

interface HostRecap extends Record<Outcome["status"] | "changed", number> {
  node: string;
}

interface PlannedRequest {
  reason: string | null;
  at: string | null;
  not_after: string | null;
  playbooks: string[];
  on_failure: string | null;
  inventories: string[];
  files: string[];
  folder: string | null;
  limit: string | null;
  tags: string[];
  skip_tags: string[];
  variables: Record<string, unknown> | null;
  repair: boolean;
  credentials: string[];
  plays: PlannedPlay[];
  rollback_plays: PlannedPlay[];
}

interface PlannedPlay {
  name: string;
  harmless: boolean;
  batches: string[][];
  tasks: PlannedTask[];
}

interface PlannedTask {
  name: string;
  place: string | null;
  is_handler: boolean;
  depth: number;
  action: string | null;
  arguments: Record<string, unknown> | null;
}

interface RedeploymentPreview {
  hosts: string[];
  added: string[];
}

interface Host {
  uid: string;
  deployment: string | null;
  state: NodeState | null;
  at: string | null;
  actor: string | null;
  labels: Labels;
  labelled_by: Record<string, string>;
  broken: boolean;
  broken_in: string | null;
  failed_task: string | null;
  owed_handlers: string[];
  held: boolean;
  drifted: string[];
}

interface InventoryState {
  problem: string | null;
  read_at: string | null;
  is_dynamic: boolean;
}

interface NodeHistory {
  claims: Claim[];
  releases: AuditEntry[];
  deployments: Page<Visit>;
  delegations: Delegation[];
  host: Host | null;
}

interface Claim {
  deployment: string;
  needs_release: boolean;
}

interface Delegation {
  deployment: string;
  name: string;
  rehearsal: Rehearsal | null;
  actor: string | null;
  labels: Labels;
  accepted_at: string;
  began_at: string | null;
}

interface Visit extends Omit<Delegation, "began_at"> {
  reason: string | null;
  obstacle: string | null;
  node: DeployedNode;
}

interface Guard {
  name: string;
  pattern: string;
  size: number;
  max_down: number | null;
  one_at_a_time: string | null;
  windows: string[];
  approvals: number;
  approvers: string[];
  closed: Hold | null;
  down: { uid: string; since: string; deployment: string; broken: boolean; held: boolean }[];
  waiting: Waiter[];
  actions: AuditEntry[];
}

interface Waiter {
  deployment: string;
  name: string;
  submitter: string | null;
  hold: Hold;
  hosts: string[];
  since: string;
}

interface Webhook {
  name: string;
  origin: string;
  on: string[];
  waiting: number;
  given_up: number;
  undelivered: { error: string | null }[];
}

interface Jobs {
  projects: Project[];
  jobs: Job[];
}

interface Project {
  name: string;
  problem: string | null;
  refs: string[];
}

interface Job {
  name: string;
  about: string | null;
  check: boolean;
  inputs: JobInput[];
  schedule: Schedule | null;
  last: Deployment | null;
}

interface JobInput {
  name: string;
  type: "str" | "int" | "bool" | "secret" | "hosts";
  description: string | null;
  required: boolean;
  default: string | number | boolean | null;
  choices: (string | number | boolean)[];
  pattern: string | null;
  min: number | null;
  max: number | null;
  within: string | null;
}

interface Schedule {
  definition: string;
  next: string | null;
  paused_by: string | null;
  skipped: string | null;
}

interface Commit {
  id: string;
  author: string;
  subject: string;
}

interface Preview {
  check: boolean;
  commit: Commit;
  compared_with: string | null;
  new_commits: Commit[] | null;
  plays: PlannedPlay[];
  guards: PreviewedGuard[];
  warnings: string[];
}

interface PreviewedGuard {
  name: string;
  hosts: number;
  max_down: number | null;
  approvals: number;
  closed: Hold | null;
}

interface Drift {
  job: string;
  deployment: string;
  at: string;
  hosts: string[];
  changes: { task: string; item: string | null; diff: string | null }[];
}

interface ZoneWorker {
  zone: string;
  name: string;
  version: string;
  connections: number;
  last_heard: string;
  refusal: string | null;
}

interface Zone {
  name: string;
  workers: number;
}
