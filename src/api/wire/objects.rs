//! The fields that are read of other kinds than pods, and of the pods that hold them. Tags are as in [`super::model`].

use serde_json::Value as Json;

use super::Result;
use super::field::{Field, Time, Value, messages, read_member};
use super::model::{Metadata, Volume};

messages! {
    Namespace {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: NamespaceSpec,
        3 "status" status: NamespaceStatus,
    }
    NamespaceSpec {
        1 "finalizers" finalizers: Vec<String>,
    }
    NamespaceStatus {
        2 "conditions" conditions: Vec<Report>,
    }
    /// A condition with its message.
    Report {
        1 "type" kind: String,
        2 "status" status: String,
        5 "reason" reason: String,
        6 "message" message: String,
    }

    VolumeAttachment {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: AttachmentSpec,
        3 "status" status: AttachmentStatus,
    }
    AttachmentSpec {
        1 "attacher" driver: String,
        2 "source" source: AttachmentSource,
        3 "nodeName" node: String,
    }
    AttachmentSource {
        1 "persistentVolumeName" volume: String,
    }
    AttachmentStatus {
        4 "detachError" detach_error: Option<VolumeError>,
    }
    VolumeError {
        2 "message" message: String,
    }

    /// Any object, for who has written to it.
    Managed {
        1 "metadata" metadata: ManagedMetadata,
    }
    ManagedMetadata {
        17 "managedFields" writes: Vec<LastWrite>,
    }
    LastWrite {
        1 "manager" manager: String,
        4 "time" time: Time,
        8 "subresource" subresource: String,
    }

    /// A pod without its containers.
    Tenant {
        1 "metadata" metadata: Metadata,
        2 "spec" spec: TenantSpec,
        3 "status" status: TenantStatus,
    }
    TenantSpec {
        1 "volumes" volumes: Vec<Volume>,
        10 "nodeName" node: String,
    }
    TenantStatus {
        1 "phase" phase: String,
    }
}
