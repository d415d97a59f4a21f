package install

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
)

// account is the ServiceAccount in the manifests.
const account = "purelb"

// Token is a node's credential.
type Token struct {
	Value   string      `json:"token"`
	Expires metav1.Time `json:"expirationTimestamp"`
}

// tokenRequest is the part of authentication.k8s.io/v1 that we use.
type tokenRequest struct {
	metav1.TypeMeta `json:",inline"`

	Spec struct {
		ExpirationSeconds int64                  `json:"expirationSeconds"`
		BoundObjectRef    corev1.ObjectReference `json:"boundObjectRef"`
	} `json:"spec"`
	Status Token `json:"status,omitzero"`
}

// RevocationSecret names the empty Secret whose deletion revokes a node's tokens.
func RevocationSecret(node string) string { return "purelb-node-" + node }

// IssueToken returns a token of purelb's ServiceAccount for one node. The API server may shorten its life.
//
// The token is bound to a Secret but not stored in it. Every node may read the namespace's Secrets, and so
// could otherwise keep a copy of another's token and outlive its own revocation.
func IssueToken(ctx context.Context, client *kube.Client, namespace, node string, life time.Duration) (Token, error) {
	secrets := kube.Secrets.In(client, namespace)
	secret, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name:        RevocationSecret(node),
		Annotations: map[string]string{"kubernetes.io/description": "Deleting this Secret revokes purelb's kubeconfig on " + node + "."},
	}})
	if apierrors.IsAlreadyExists(err) {
		secret, err = secrets.Get(ctx, RevocationSecret(node))
	}
	if err != nil {
		return Token{}, fmt.Errorf("creating the Secret %s: %w", RevocationSecret(node), err)
	}
	request := tokenRequest{TypeMeta: metav1.TypeMeta{APIVersion: "authentication.k8s.io/v1", Kind: "TokenRequest"}}
	request.Spec.ExpirationSeconds = int64(life.Seconds())
	request.Spec.BoundObjectRef = corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}
	body, err := json.Marshal(request)
	if err != nil {
		return Token{}, err
	}
	result := client.REST().Post().AbsPath("/api/v1/namespaces", namespace, "serviceaccounts", account, "token").
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
		Body(body).Timeout(30 * time.Second).Do(ctx)
	if err := result.Error(); err != nil {
		return Token{}, fmt.Errorf("requesting a token for the ServiceAccount %s/%s: %w", namespace, account, err)
	}
	reply, _ := result.Raw()
	err = json.Unmarshal(reply, &request)
	return request.Status, err
}
