// Which controls a caller is offered. The daemon decides by itself what it allows.

/** @type {Record<string, Role[]>} */
const ROLES = {
  read: ["viewer", "launcher", "approver", "operator"],
  approve: ["approver", "operator"],
  launch: ["launcher", "operator"],
};

/** @param {string} pattern With `*` and `?`. */
const expression = (pattern) =>
  new RegExp(`^${pattern.replace(/\W/g, (sign) => ({ "*": ".*", "?": "." })[sign] ?? `\\${sign}`)}$`);

/**
 * @param {Caller} caller
 * @param {"read" | "approve" | "launch"} permission
 * @param {string | null} job Null for what belongs to none, such as the fleet.
 */
export const may = ({ grants }, permission, job) =>
  grants.some(
    ({ role, jobs }) =>
      ROLES[permission].includes(role) &&
      (jobs === null || (job !== null && jobs.some((pattern) => expression(pattern).test(job)))),
  );
