//! Connecting to PostgreSQL. A URL means what it would to libpq, or is refused.

use std::net::IpAddr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, PgPool};
use url::Url;

use crate::error::{Result, StoreError};
use crate::sql::Backends;

/// For commits, and as many again for all else.
const CONNECTIONS: u32 = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// A connection that has just worked is not worth a round trip to test.
const TRUSTED_IDLE_TIME: Duration = Duration::from_secs(1);

/// Statements count on seeing what was committed while they waited for a lock, and drover acts on a commit as soon as
/// it is acknowledged, whatever the server's defaults are. Any `synchronous_commit` but `off` is kept, and is still set
/// for the session, so that a reload of the server's settings cannot turn it off.
const SESSION: &str = "SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on'), false)";
/// A commit has one sensible plan, and would otherwise be planned anew for its first few sets of rows.
const COMMIT_SESSION: &str = "SET plan_cache_mode = force_generic_plan";
/// What libpq takes as `sslrootcert` for the authorities that the system trusts.
const SYSTEM_ROOTS: &str = "system";

/// The parameters that sqlx follows.
const FOLLOWED: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert ssl-key ssl-mode \
    ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";
/// Those that ask for nothing that drover does not do anyway: with one of these values, or with any if none is listed.
const HARMLESS: [(&str, &[&str]); 11] = [
    ("channel_binding", &["disable", "prefer"]),
    ("client_encoding", &[]),
    ("fallback_application_name", &[]),
    ("gssencmode", &["disable", "prefer"]),
    ("keepalives", &[]),
    ("keepalives_count", &[]),
    ("keepalives_idle", &[]),
    ("keepalives_interval", &[]),
    ("sslcompression", &[]),
    ("target_session_attrs", &["any", "primary", "read-write"]),
    ("tcp_user_timeout", &[]),
];

/// `lease` bounds how long a frozen process can hold a lock.
pub(crate) fn pools(url: &str, password: Option<&str>, lease: Duration) -> Result<Backends> {
    let (options, deadline) = read_url(url)?;
    // PgBouncer refuses a connection that sets `extra_float_digits`, and no float is stored.
    let options = options.extra_float_digits(None).disable_statement_logging();
    let options = password.into_iter().fold(options, PgConnectOptions::password);
    let [pool, commits] = [&[SESSION][..], &[SESSION, COMMIT_SESSION]].map(|session| {
        PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(deadline)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(
                    async move { Ok(about.idle_for < TRUSTED_IDLE_TIME || connection.ping().await.is_ok()) },
                )
            })
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    for &statements in session {
                        connection.execute(statements).await?;
                    }
                    Ok(())
                })
            })
            .connect_lazy_with(options.clone())
    });
    Ok(Backends::Postgres { pool, commits, idle_transaction_limit: lease })
}

/// Not through the pool, which would hide the cause of a failure behind its own time-out.
pub(crate) async fn connect(pool: &PgPool) -> Result<PgConnection> {
    let (options, deadline) = (pool.connect_options(), pool.options().get_acquire_timeout());
    let connected =
        tokio::time::timeout(deadline, options.connect()).await.map_err(|_| StoreError::Silent(deadline))?;
    connected.map_err(|error| match &error {
        sqlx::Error::Tls(_) => uncertified(&error),
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => uncertified(&error),
        _ => error.into(),
    })
}

fn uncertified(error: &sqlx::Error) -> StoreError {
    StoreError::Unfit(format!(
        "its certificate could not be checked ({error}). Name its CA with sslrootcert= in the URL. The host must be a name \
         in the certificate, even with sslmode=verify-ca; hostaddr= can give its address"
    ))
}

fn read_url(text: &str) -> Result<(PgConnectOptions, Duration)> {
    let several = || {
        StoreError::Url(
            "it names several hosts; name one that leads to the primary, such as a proxy".to_owned(),
        )
    };
    let authority = text.split(['/', '?']).nth(2).unwrap_or_default();
    if authority.rsplit('@').next().is_some_and(|hosts| hosts.contains(',')) {
        return Err(several());
    }
    let mut url = Url::parse(text).map_err(|error| StoreError::Url(error.to_string()))?;
    let (mut followed, mut deadline) = (Vec::new(), CONNECT_DEADLINE);
    for (key, value) in url.query_pairs().into_owned() {
        let is_harmless = |(name, values): &(&str, &[&str])| {
            *name == key && (values.is_empty() || values.contains(&value.as_str()))
        };
        match key.as_str() {
            "host" | "hostaddr" | "port" if value.contains(',') => return Err(several()),
            "connect_timeout" => {
                let seconds: u32 = value
                    .parse()
                    .map_err(|_| StoreError::Url("connect_timeout must be a number of seconds".to_owned()))?;
                deadline = Some(seconds)
                    .filter(|&seconds| seconds > 0)
                    .map_or(deadline, |seconds| Duration::from_secs(seconds.into()));
            }
            _ if FOLLOWED.split(' ').any(|name| name == key) || key.starts_with("options[") => {
                followed.push((key, value))
            }
            _ if HARMLESS.iter().any(is_harmless) => {}
            _ => return Err(StoreError::Url(format!("drover cannot do what `{key}` asks for; remove it"))),
        }
    }
    url.query_pairs_mut().clear().extend_pairs(&followed);
    let options = PgConnectOptions::from_url(&url)?;
    let given = |keys: &[&str], variable| {
        let in_url =
            followed.iter().find(|(key, _)| keys.contains(&key.as_str())).map(|(_, value)| value.clone());
        in_url.or_else(|| std::env::var(variable).ok())
    };
    let address = given(&["hostaddr"], "PGHOSTADDR").unwrap_or_else(|| options.get_host().to_owned());
    let is_here = options.get_socket().is_some() || is_this_machine(&address);
    let root = given(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
    let asked = given(&["sslmode", "ssl-mode"], "PGSSLMODE").map(|_| options.get_ssl_mode());
    let mode = ssl_mode(asked, root.as_deref(), is_here)?;
    let options = match root.as_deref() {
        Some(SYSTEM_ROOTS) => options.ssl_root_cert_from_pem(Vec::new()),
        _ => options,
    };
    Ok((options.ssl_mode(mode), deadline))
}

/// sqlx trusts the system's authorities beside `root`, and anybody can get a certificate from those. So wherever libpq
/// checks the authority, the name is checked too.
fn ssl_mode(asked: Option<PgSslMode>, root: Option<&str>, is_here: bool) -> Result<PgSslMode> {
    match (asked, root) {
        (None | Some(PgSslMode::VerifyFull), Some(SYSTEM_ROOTS)) => Ok(PgSslMode::VerifyFull),
        (Some(_), Some(SYSTEM_ROOTS)) => {
            Err(StoreError::Url("`sslrootcert=system` needs `sslmode=verify-full`".to_owned()))
        }
        (Some(PgSslMode::VerifyCa), _) | (Some(PgSslMode::Require), Some(_)) => Ok(PgSslMode::VerifyFull),
        (Some(mode), _) => Ok(mode),
        (None, _) => Ok(if is_here { PgSslMode::Prefer } else { PgSslMode::VerifyFull }),
    }
}

fn is_this_machine(host: &str) -> bool {
    let is_loopback =
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_loopback || host.starts_with('/') || host.eq_ignore_ascii_case("localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_database_on_another_machine_is_verified_unasked() {
        for (rest, mode) in [
            ("db.example.org/d", "VerifyFull"),
            ("192.0.2.1/d?user=u", "VerifyFull"),
            ("localhost/d?host=db.example.org", "VerifyFull"),
            ("db.example.org/d?sslmode=disable", "Disable"),
            ("db.example.org/d?sslmode=require", "Require"),
            ("db.example.org/d?sslmode=require&sslrootcert=ca.pem", "VerifyFull"),
            ("localhost/d?sslmode=verify-ca", "VerifyFull"),
            ("localhost/d?sslrootcert=system", "VerifyFull"),
            ("localhost/d", "Prefer"),
            ("127.0.0.2/d", "Prefer"),
            ("[::1]:5433/d", "Prefer"),
            ("/d?host=/run/postgresql", "Prefer"),
        ] {
            let (options, _) = read_url(&format!("postgres://{rest}")).unwrap();
            assert_eq!(format!("{:?}", options.get_ssl_mode()), mode, "{rest}");
        }
    }

    #[test]
    fn what_libpq_would_do_and_drover_cannot_is_refused_by_name() {
        for (rest, named) in [
            ("h/d?channel_binding=require", "channel_binding"),
            ("h/d?sslrootcert=system&sslmode=require", "sslmode=verify-full"),
            ("h/d?gssencmode=require", "gssencmode"),
            ("h/d?require_auth=scram-sha-256", "require_auth"),
            ("h/d?target_session_attrs=standby", "target_session_attrs"),
            ("u:p,w@one:1,two:2/d", "several hosts"),
            ("/d?host=one,two", "several hosts"),
        ] {
            let error = read_url(&format!("postgres://{rest}")).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
        let url = "postgres://u:p,w@h/d?connect_timeout=9&target_session_attrs=read-write";
        assert_eq!(read_url(url).unwrap().1, Duration::from_secs(9));
    }
}
