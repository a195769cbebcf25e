// The parts of /openapi.json that the dashboard reads.

type NodeState = "pending" | "running" | "ready" | "error" | "stopped";

interface Page<T> {
  items: T[];
  next: number | null;
}

interface Caller {
  name: string;
  role: "viewer" | "operator";
}

interface Deployment {
  id: string;
  task_uuid: string;
  name: string;
  origin: "queue" | "http" | "run";
  simulated: boolean;
  check: boolean;
  state: "waiting" | "running" | "paused" | "stopping" | "ready" | "error";
  reason: string | null;
  holds: Hold[];
  set_aside: string | null;
  progress: number;
  nodes: Record<NodeState, number>;
  waiting_for: string | null;
  retry_of: string | null;
  accepted_at: string;
  began_at: string | null;
  ended_at: string | null;
}

interface Hold {
  name: string;
  kind: "operator" | "canary" | "task";
  reason: string;
}

interface Overview extends Deployment {
  groups: Group[];
  actions: { kind: string; actor: string; reason: string | null; at: string }[];
  retries: string[];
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

interface FleetNode {
  uid: string;
  address: string;
  state: NodeState;
  task: string | null;
  task_started_at: string | null;
  tasks_ended: number;
  tasks_total: number;
  charged: boolean;
  cause: string | null;
}

interface Update {
  deployment: Overview;
  nodes: FleetNode[];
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
  type: string | null;
}

interface Attempt {
  number: number;
  verdict: string | null;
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
  skipped: number;
}
