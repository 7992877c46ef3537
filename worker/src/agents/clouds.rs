//! The clouds through which a preset can reach its model. A worker may hold their credentials for
//! other purposes, so a preset gets them only when it is set to use that cloud.

use gateraft_sandbox::Lent;

use super::logins::Login;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cloud {
    Aws,
    Google,
    Azure,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Google, Self::Azure];

    /// The files that hold the cloud's credentials and settings.
    pub fn login(self) -> Login {
        match self {
            Self::Aws => Login {
                programs: &[],
                variable: None,
                folder: ".aws",
                files: &[
                    ("config", Lent::Whole),
                    ("credentials", Lent::Whole),
                    ("sso/cache/", Lent::Whole),
                ],
                file_variables: &[
                    "AWS_CONFIG_FILE",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                    "AWS_SHARED_CREDENTIALS_FILE",
                    "AWS_WEB_IDENTITY_TOKEN_FILE",
                ],
            },
            Self::Google => Login {
                programs: &[],
                variable: Some("CLOUDSDK_CONFIG"),
                folder: ".config/gcloud",
                files: &[("application_default_credentials.json", Lent::Whole)],
                file_variables: &["GOOGLE_APPLICATION_CREDENTIALS"],
            },
            Self::Azure => Login {
                programs: &[],
                variable: Some("AZURE_CONFIG_DIR"),
                folder: ".azure",
                files: &[
                    ("azureProfile.json", Lent::Whole),
                    ("msal_token_cache.json", Lent::Whole),
                ],
                file_variables: &["AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"],
            },
        }
    }

    /// The variables that hold the cloud's credentials and settings.
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["AWS_*"],
            Self::Google => &[
                "CLOUDSDK_CONFIG",
                "CLOUD_ML_REGION",
                "GCLOUD_PROJECT",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "GOOGLE_CLOUD_*",
                "VERTEXAI_*",
                "VERTEX_*",
            ],
            // Not all of `AZURE_*`, which also holds the keys of storage and of other services.
            Self::Azure => &[
                "AZURE_AD_TOKEN",
                "AZURE_AI_*",
                "AZURE_AUTHORITY_HOST",
                "AZURE_CLIENT_*",
                "AZURE_CONFIG_DIR",
                "AZURE_FEDERATED_TOKEN_FILE",
                "AZURE_OPENAI_*",
                "AZURE_TENANT_ID",
                "IDENTITY_ENDPOINT",
                "IDENTITY_HEADER",
            ],
        }
    }
}
