package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// movedField has the path of one field in each version of a kind.
type movedField map[string][]string

func (m movedField) add(written string) error {
	version, field, _ := strings.Cut(written, ":")
	if version == "" || field == "" {
		return errors.New("expected VERSION:PATH, such as v1:spec.size")
	}
	m[version] = strings.Split(field, ".")
	return nil
}

// convert gives an object another version, and puts the field where that version has it.
func (m movedField) convert(raw []byte, apiVersion string) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(raw); err != nil {
		return nil, err
	}
	from, to := m[path.Base(obj.GetAPIVersion())], m[path.Base(apiVersion)]
	obj.SetAPIVersion(apiVersion)
	if from == nil || to == nil {
		return obj, nil
	}
	value, found, err := unstructured.NestedFieldNoCopy(obj.Object, from...)
	if !found {
		return obj, err
	}
	unstructured.RemoveNestedField(obj.Object, from...)
	return obj, unstructured.SetNestedField(obj.Object, value, to...)
}

// convert answers a ConversionReview for any kind whose versions differ in one field at most.
func convert(w http.ResponseWriter, r *http.Request, moved movedField) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not a ConversionReview", http.StatusBadRequest)
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		obj, err := moved.convert(raw.Raw, review.Request.DesiredAPIVersion)
		if err != nil {
			response.ConvertedObjects, response.Result = nil, metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			break
		}
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	review.Request, review.Response = nil, response
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The caller may have left.
}

// byReview serves both kinds of review on every path, as an operator's one webhook server does.
func byReview(admit http.Handler, moved movedField) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		var review metav1.TypeMeta
		if json.Unmarshal(body, &review) == nil && review.Kind == "ConversionReview" {
			convert(w, r, moved)
			return
		}
		admit.ServeHTTP(w, r)
	}
}
