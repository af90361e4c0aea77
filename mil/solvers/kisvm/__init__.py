"""The KI-SVM solver: one kernel per assignment of key instances, and the SVM on a mixture of these kernels."""
