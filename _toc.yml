format: jb-book
root: notebooks/index
parts:
  - caption: The paper
    chapters:
      - file: book/introduction
      - file: book/method
      - file: book/claims
  - caption: Its experiments
    chapters:
      - file: notebooks/perturbations
      - file: notebooks/training
      - file: notebooks/human_evaluation
      - file: notebooks/lambda_search
      - file: notebooks/cross_perturbation
      - file: notebooks/other_domains
      - file: notebooks/adversarial
  - caption: What the paper did not measure
    chapters:
      - file: notebooks/causal_effect
      - file: notebooks/selective_prediction
      - file: book/leads
        sections:
          - file: notebooks/kept_answer
          - file: notebooks/spacing
  - caption: Closing
    chapters:
      - file: book/related_work
      - file: book/conclusion
      - file: book/differences
      - file: notebooks/provenance
      - file: book/references
  - caption: Guide
    chapters:
      - file: book/guide/rerunning
      - file: book/guide/own
      - file: notebooks/audit
      - file: book/guide/settings
      - file: book/guide/data
      - file: book/guide/colab
      - file: notebooks/run_study
      - file: book/guide/cluster
      - file: book/guide/human
      - file: book/guide/records
      - file: book/guide/performance
      - file: book/guide/api
