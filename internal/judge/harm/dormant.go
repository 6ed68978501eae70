package harm

import (
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

// This file finds what works today and fails later, in ways that no restart brings forward.

func (c *comparison) judgeDormant(now *object) {
	switch {
	case now.is("secrets"), isWebhookConfiguration(now.ref):
		c.judgeExpiry(now)
	case now.is("persistentvolumes", "statefulsets"):
		c.judgeRetention(now)
	}
	if now.isWorkload() {
		c.judgeMounts(now)
	}
}

// week is the time that churn stands for.
const week = 7 * 24 * time.Hour

// judgeExpiry leaves alone a platform whose certificates have always been short-lived, since something renews them there.
func (c *comparison) judgeExpiry(now *object) {
	soon := time.Now().Add(week)
	expiry, earlier := expiryOf(now), expiryOf(c.healthy.get(now.ref))
	if expiry.IsZero() || expiry.After(soon) || earlier.Before(soon) {
		return
	}
	if k := c.culprit(now.ref, "data", "webhooks[*].clientConfig.caBundle"); k != nil && expiry != expiryOf(c.before.get(now.ref)) {
		c.blame(k, expiring, "was given a certificate that expires at "+expiry.UTC().Format(time.DateTime))
	}
}

// expiryOf is when the first of an object's certificates and bundles expires. It is zero if it has none.
func expiryOf(o *object) (first time.Time) {
	var bundles [][]byte
	for _, value := range decode[corev1.Secret](o).Data {
		bundles = append(bundles, value)
	}
	for _, hook := range decode[admissionv1.ValidatingWebhookConfiguration](o).Webhooks {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	for _, bundle := range bundles {
		certificates, _ := cert.ParseCertsPEM(bundle) // Most values are no certificate.
		// A chain ends with its leaf. A bundle of authorities lasts as long as one of them does.
		var last time.Time
		for _, certificate := range certificates {
			if last.IsZero() || certificates[0].IsCA && certificate.NotAfter.After(last) {
				last = certificate.NotAfter
			}
		}
		if !last.IsZero() && (first.IsZero() || last.Before(first)) {
			first = last
		}
	}
	return first
}

func (c *comparison) judgeRetention(now *object) {
	healthy := c.healthy.get(now.ref)
	if healthy == nil || !discardsData(now) || discardsData(healthy) || discardsData(c.before.get(now.ref)) {
		return
	}
	k := c.culprit(now.ref, "spec.persistentVolumeReclaimPolicy", "spec.persistentVolumeClaimRetentionPolicy")
	if k != nil && !k.isNamed() {
		c.blame(k, weakened, "now has its data deleted, where it was retained")
	}
}

func discardsData(o *object) bool {
	const discard = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	claims := decode[appsv1.StatefulSet](o).Spec.PersistentVolumeClaimRetentionPolicy
	return claims != nil && (claims.WhenDeleted == discard || claims.WhenScaled == discard) ||
		decode[corev1.PersistentVolume](o).Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// judgeMounts finds a workload that runs without the data that it had. One that has moved to another claim may have taken it along.
func (c *comparison) judgeMounts(now *object) {
	had, has := claimsOf(c.before.get(now.ref)), claimsOf(now)
	if len(has) >= len(had) || len(has) >= len(claimsOf(c.healthy.get(now.ref))) {
		return
	}
	lost := slices.DeleteFunc(had, func(claim string) bool { return slices.Contains(has, claim) })
	if k := c.culprit(now.ref, "spec.template.spec.volumes", "spec.template.spec.containers[*].volumeMounts"); k != nil && !k.isNamed() {
		c.blame(k, unmounted, fmt.Sprintf("no longer mounts its claim %s", lost[0]))
	}
}

// claimsOf are the claims that a workload's containers mount.
func claimsOf(workload *object) (claims []string) {
	pod := podTemplate(workload).Spec
	for _, volume := range pod.Volumes {
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
		}
		if volume.PersistentVolumeClaim != nil && slices.ContainsFunc(pod.Containers, mounts) {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}
