// An OpenID provider on loopback. Whoever types NAME at its sign-in is NAME@example.com, in the group NAME-team.
//
// Usage: node provider.js PORT DASHBOARD_URL TOKEN_SECONDS

import Provider from "oidc-provider";

const [port, dashboard, seconds] = process.argv.slice(2);

const client = {
  client_id: "drover",
  // Only such a client may come back to any port of loopback.
  application_type: "native",
  token_endpoint_auth_method: "none",
  grant_types: ["authorization_code", "refresh_token"],
  redirect_uris: [dashboard, "http://127.0.0.1/"],
};

new Provider(`http://127.0.0.1:${port}`, {
  clients: [client],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  ttl: { IdToken: Number(seconds) },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: [`${sub}-team`] }),
  }),
}).listen(Number(port), "127.0.0.1");
