//! One login to Cobbler's XML-RPC API.

use std::error::Error;
use std::time::Duration;

use drover_model::{Mask, Secret, text};
use dxr::{FaultResponse, MethodCall, MethodResponse};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};
use serde_json::{Value, json};

use super::Engine;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A sync of a large site is the slowest call.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
const FAULT_BYTES: usize = 400;

/// The error names the call, and holds no password or token.
pub(super) type Answered<T> = Result<T, String>;

pub(super) struct Session<'a> {
    engine: &'a Engine,
    client: Client,
    token: String,
    version: f64,
}

impl<'a> Session<'a> {
    pub(super) async fn open(engine: &'a Engine) -> Answered<Self> {
        // The password goes to the address in the request, and nowhere else.
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none());
        let client =
            client.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).build().map_err(root_cause)?;
        let anonymous = Self { engine, client, token: String::new(), version: 0.0 };
        // Cobbler 4 takes other arguments, which would show only after a system has been removed.
        let version = match anonymous.call("version", json!([])).await? {
            dxr::Value::Double(version) if (2.0..4.0).contains(&version) => version,
            dxr::Value::Double(version) => {
                return Err(format!("it is version {version}, and drover knows only 2 and 3"));
            }
            _ => return Err("version: the answer is no number".to_owned()),
        };
        match anonymous.call("login", json!([engine.username, engine.password.0])).await? {
            dxr::Value::String(token) => Ok(Self { token, version, ..anonymous }),
            _ => Err("login: the answer is no token".to_owned()),
        }
    }

    pub(super) async fn sync(&self) -> Answered<()> {
        self.call("sync", json!([self.token])).await.map(drop)
    }

    pub(super) async fn has(&self, name: &str) -> Answered<bool> {
        match self.call("has_item", json!(["system", name])).await? {
            dxr::Value::Boolean(has) => Ok(has),
            _ => Err("has_item: the answer is neither true nor false".to_owned()),
        }
    }

    pub(super) async fn named_by_mac(&self, mac: &str) -> Answered<Vec<String>> {
        let found = self.call("find_system", json!([{"mac_address": mac}])).await?;
        dxr::TryFromValue::try_from_value(&found)
            .map_err(|_| "find_system: the answer is no list of names".to_owned())
    }

    pub(super) async fn remove(&self, name: &str) -> Answered<()> {
        if self.has(name).await? {
            self.call("remove_item", json!(["system", name, self.token, true])).await?;
            if self.has(name).await? {
                return Err(format!("the system {name} is still there after its removal"));
            }
        }
        Ok(())
    }

    pub(super) async fn add(&self, name: &str, fields: &[(String, Value)]) -> Answered<()> {
        let fields = fields.iter().map(|(key, value)| (field_name(key, self.version), value.clone()));
        let handle = self.handle("new_item", json!(["system", self.token])).await?;
        self.save(name, &handle, &Vec::from_iter([("name", name.into())].into_iter().chain(fields))).await
    }

    pub(super) async fn edit(&self, name: &str, fields: &[(&str, Value)]) -> Answered<()> {
        let handle = self.handle("get_item_handle", json!(["system", name, self.token])).await?;
        self.save(name, &handle, fields).await
    }

    async fn handle(&self, method: &str, parameters: Value) -> Answered<String> {
        match self.call(method, parameters).await? {
            dxr::Value::String(handle) => Ok(handle),
            _ => Err(format!("{method}: the answer is no handle")),
        }
    }

    async fn save(&self, name: &str, handle: &str, fields: &[(&str, Value)]) -> Answered<()> {
        for (key, value) in fields {
            let of_the_field = |cause| format!("system {name}, field {key}: {cause}");
            let set = self.call("modify_item", json!(["system", handle, key, value, self.token])).await;
            if matches!(set.map_err(of_the_field)?, dxr::Value::Boolean(false)) {
                return Err(of_the_field("Cobbler has no such field".to_owned()));
            }
        }
        let saved = self.call("save_item", json!(["system", handle, self.token])).await;
        saved.map(drop).map_err(|cause| format!("system {name}: {cause}"))
    }

    async fn call(&self, method: &str, parameters: Value) -> Answered<dxr::Value> {
        let params = parameters.as_array().into_iter().flatten().map(to_xml_rpc).collect();
        let exchange = async {
            let call = MethodCall { name: method.into(), params }.to_xml();
            let call = call.map_err(|_| "the call cannot be written as XML")?;
            let request = self.client.post(&self.engine.url).header(CONTENT_TYPE, "text/xml").body(call);
            let response = request.send().await.map_err(root_cause)?;
            if !response.status().is_success() {
                return Err(format!("HTTP status {}", response.status()));
            }
            let body = response.text().await.map_err(root_cause)?;
            match FaultResponse::from_xml(&body) {
                Ok(FaultResponse { fault }) => Err(self.fit_to_show(fault.string())),
                Err(_) => Ok(MethodResponse::from_xml(&body).map_err(|_| "the answer is not XML-RPC")?.value),
            }
        };
        exchange.await.map_err(|cause: String| format!("{method}: {cause}"))
    }

    fn fit_to_show(&self, fault: &str) -> String {
        let mut fault = fault.to_owned();
        Mask::new(&[self.engine.password.clone(), Secret(self.token.clone())]).hide(&mut fault);
        text::tail(&fault, 1, FAULT_BYTES).to_owned()
    }
}

/// Nailgun uses Cobbler 2's names. Cobbler 3 accepts some of them, and then drops their values.
fn field_name(key: &str, version: f64) -> &str {
    match key {
        _ if version < 3.0 => key,
        "ks_meta" => "autoinstall_meta",
        "kickstart" => "autoinstall",
        "enable_gpxe" => "enable_ipxe",
        _ => key,
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

fn to_xml_rpc(value: &Value) -> dxr::Value {
    match value {
        Value::Null => dxr::Value::String(String::new()),
        Value::Bool(flag) => dxr::Value::Boolean(*flag),
        Value::String(text) => dxr::Value::String(text.clone()),
        Value::Number(number) => match number.as_i64().and_then(|whole| whole.try_into().ok()) {
            Some(small) => dxr::Value::Integer(small),
            None => dxr::Value::String(number.to_string()),
        },
        Value::Array(items) => dxr::Value::Array(items.iter().map(to_xml_rpc).collect()),
        Value::Object(members) => {
            dxr::Value::Struct(members.iter().map(|(key, value)| (key.clone(), to_xml_rpc(value))).collect())
        }
    }
}
