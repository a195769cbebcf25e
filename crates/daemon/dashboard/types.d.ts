// What a page is given, and gives back.

interface Address {
  segments: string[];
  parameters: URLSearchParams;
}

interface View {
  root: HTMLElement;
  /** Aborts when the page is left. */
  signal: AbortSignal;
  caller: Caller;
  /** The deployment or the host that the address names. */
  subject: string;
  /** The list that it belongs to, as that was left. */
  back: string;
}

/** Shows an address within the same page. */
type Move = (address: Address) => void;

type Named = Pick<Deployment, "id" | "name">;
